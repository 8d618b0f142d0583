/* Sums of floats and doubles. All else is left to the next component. */
#include <mortise_component.h>

struct sums {
    bool floats;
};

static const mortise_param params[] = {
    {MORTISE_FIELD(struct sums, floats), .kind = MORTISE_KIND_BOOLEAN,
     .help = "Whether it adds floats too, and not only doubles.", .default_value = "true"},
};

/* Operands may lie at any address. */
typedef float unaligned_float __attribute__((aligned(1), may_alias));
typedef double unaligned_double __attribute__((aligned(1), may_alias));

static void add_floats(const void *left, const void *right, void *out, size_t count) MORTISE_NOEXCEPT
{
    const unaligned_float *a = (const unaligned_float *)left, *b = (const unaligned_float *)right;
    for (size_t i = 0; i < count; i++)
        ((unaligned_float *)out)[i] = a[i] + b[i];
}

static void add_doubles(const void *left, const void *right, void *out, size_t count) MORTISE_NOEXCEPT
{
    const unaligned_double *a = (const unaligned_double *)left, *b = (const unaligned_double *)right;
    for (size_t i = 0; i < count; i++)
        ((unaligned_double *)out)[i] = a[i] + b[i];
}

static mortise_kernel kernel(void *component, mortise_operator operation, mortise_element element)
{
    const struct sums *sums = (const struct sums *)component;
    if (operation != MORTISE_SUM || element.is_complex || element.is_pair)
        return NULL;
    if (element.value == MORTISE_F64)
        return add_doubles;
    if (element.value == MORTISE_F32 && sums->floats)
        return add_floats;
    return NULL;
}

static const mortise_op_component declaration = {
    .base = {.name = "template", .help = "Adds floating-point numbers.", .version = "0.1.0",
             .priority = 60, .size = sizeof(struct sums), .params = MORTISE_LIST(params)},
    .kernel = kernel,
};

MORTISE_COMPONENT(op, declaration);

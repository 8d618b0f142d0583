/* Mortise's interface for components in C and C++. Link with -lmortise_component.
 *
 * This file is generated from the Rust source of the crate mortise-c-adapter. Do not edit it. */
#ifndef MORTISE_COMPONENT_H
#define MORTISE_COMPONENT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* It rises only when sources must change. A project pins it as MORTISE_COMPONENT_API_WANTED. */
#define MORTISE_COMPONENT_API 1
#if defined(MORTISE_COMPONENT_API_WANTED) && MORTISE_COMPONENT_API_WANTED != MORTISE_COMPONENT_API
#error "this component was written for another version of Mortise's C interface: see its changelog"
#endif

#if defined(__cplusplus) && __cplusplus >= 201703L
#define MORTISE_NOEXCEPT noexcept
#else
#define MORTISE_NOEXCEPT
#endif

#ifdef __cplusplus
#include <exception>
extern "C" {
#endif

/* GENERATED */
/* ---- Declaring a component, and making errors. ---- */

/* For a `mortise_param`: the field of the component's struct that gets the value, and names it. */
#define MORTISE_FIELD(type, field) \
    .name = #field, .offset = offsetof(type, field), .size = sizeof(((type *)0)->field)

/* For `params` and `algorithms`. */
#define MORTISE_LIST(array) {(array), sizeof(array) / sizeof((array)[0])}

/* Returns from the calling function if `expression` gives an error. */
#define MORTISE_TRY(expression)                        \
    do {                                               \
        mortise_error *mortise_failure = (expression); \
        if (mortise_failure)                           \
            return mortise_failure;                    \
    } while (0)

/* An error of a class such as MORTISE_ERR_OTHER, with a message as for printf. */
__attribute__((format(printf, 2, 3)))
static inline mortise_error *mortise_fail(int code, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return mortise_error_new(code, message);
}

/* Not a failure: the component is of no use here, for this reason, and the next one is asked. */
#define mortise_decline(...) mortise_fail(MORTISE_DECLINED, __VA_ARGS__)

/* Prints a line if `<framework>_base_verbose` reaches `verbosity`, which is 10, 40 or 60. */
__attribute__((format(printf, 3, 4)))
static inline void mortise_log(const mortise_host *host, int verbosity, const char *format, ...)
{
    if (mortise_is_verbose(verbosity)) {
        char line[1024];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(line, sizeof line, format, arguments);
        va_end(arguments);
        mortise_log_line(host, line);
    }
}

#if defined(__cplusplus) && defined(__cpp_exceptions)
static inline mortise_error *mortise_catch(void (*body)(void *), void *data)
{
    try {
        body(data);
        return nullptr;
    } catch (const std::exception &exception) {
        return mortise_error_new(MORTISE_ERR_INTERN, exception.what());
    } catch (...) {
        return mortise_error_new(MORTISE_ERR_INTERN, "it is no std::exception");
    }
}
#define MORTISE_GUARD mortise_catch
#else
#define MORTISE_GUARD NULL
#endif

/* The one symbol that a plugin exports. */
extern const char mortise_plugin[];

/* Puts a static declaration into the plugin. `framework` is coll, op, btl or addon. A plugin may
 * have several. In C++, an exception that leaves one of its callbacks ends the job with a message. */
#define MORTISE_COMPONENT(framework, declaration)                                \
    static mortise_component_ref *mortise_create_##declaration(void)             \
    {                                                                            \
        return mortise_##framework##_create(&declaration, MORTISE_GUARD);        \
    }                                                                            \
    __attribute__((constructor)) static void mortise_load_##declaration(void)    \
    {                                                                            \
        mortise_##framework##_register(mortise_create_##declaration);            \
    }                                                                            \
    __attribute__((used)) static const char *const mortise_keep_##declaration = mortise_plugin

#ifdef __cplusplus
}
#endif

#endif

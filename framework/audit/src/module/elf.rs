//! The little that we read of ELF objects, in their files and in memory.

use core::ffi::{CStr, c_char};

use libc::{Elf64_Ehdr, Elf64_Phdr, PT_DYNAMIC, PT_LOAD, PT_TLS};

use super::freestanding::File;

const DT_NULL: u64 = 0;
const DT_STRTAB: u64 = 5;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_SONAME: u64 = 14;
/// So many relocations come first, and only add the object's address.
const DT_RELACOUNT: u64 = 0x6fff_fff9;

/// The relocation that gives a variable's distance from the thread pointer.
const TLS_OFFSET: u32 = if cfg!(target_arch = "aarch64") { 1030 } else { 18 };

/// A tag and its value.
type Dynamic = [u64; 2];

/// A place, a symbol and a type, and an addend.
type Relocation = [u64; 3];

/// Invariant: any bytes are a value of the type.
trait Plain {}

impl Plain for Elf64_Ehdr {}
impl Plain for Elf64_Phdr {}
impl Plain for Dynamic {}

fn value_of(tag: u64, entries: impl Iterator<Item = Dynamic>) -> Option<u64> {
    entries.take_while(|entry| entry[0] != DT_NULL).find(|entry| entry[0] == tag).map(|it| it[1])
}

pub struct ElfFile {
    file: File,
    header: Elf64_Ehdr,
}

impl ElfFile {
    pub fn open(path: &CStr) -> Option<Self> {
        let file = File::open(path)?;
        let header: Elf64_Ehdr = read(&file, 0, 0)?;
        header.e_ident.starts_with(b"\x7fELF\x02").then_some(Self { file, header })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Elf64_Phdr> {
        let indices = 0..self.header.e_phnum.into();
        let all = indices.map_while(|index| read(&self.file, self.header.e_phoff, index));
        all.filter(move |segment: &Elf64_Phdr| segment.p_type == kind)
    }

    pub fn soname<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let dynamic = self.segments(PT_DYNAMIC).next()?.p_offset;
        let value = |tag| value_of(tag, (0..).map_while(|index| read(&self.file, dynamic, index)));
        let address = value(DT_STRTAB)?.wrapping_add(value(DT_SONAME)?);
        let segment = self.segments(PT_LOAD).filter(|it| it.p_vaddr <= address).last()?;
        self.file.read_at(buffer, segment.p_offset.wrapping_add(address - segment.p_vaddr))?;
        CStr::from_bytes_until_nul(buffer).ok().map(CStr::to_bytes)
    }

    /// The addresses that the loader protects once it has filled them in.
    #[cfg(target_arch = "x86_64")]
    pub fn read_only_after_relocation(&self) -> core::ops::Range<u64> {
        let segment = self.segments(libc::PT_GNU_RELRO).next();
        segment.map_or(0..0, |segment| segment.p_vaddr..segment.p_vaddr + segment.p_memsz)
    }

    /// The bytes that its thread-local variables take in each thread, with padding.
    pub fn tls_size(&self) -> u64 {
        self.segments(PT_TLS).map(|segment| segment.p_memsz + segment.p_align).sum()
    }
}

/// Item `index` of the array at `start`.
fn read<T: Plain>(file: &File, start: u64, index: u64) -> Option<T> {
    // SAFETY: zeros are a `T`, and so is whatever is read over them.
    unsafe {
        let mut item: T = core::mem::zeroed();
        let bytes = core::slice::from_raw_parts_mut((&raw mut item).cast(), size_of::<T>());
        let count = file.read_at(bytes, start.wrapping_add(index * size_of::<T>() as u64))?;
        (count == size_of::<T>()).then_some(item)
    }
}

/// The public start of the loader's `struct link_map`. Only the loader makes one.
#[repr(C)]
pub struct LinkMap {
    base: u64,
    name: *const c_char,
    dynamic: *const Dynamic,
}

impl LinkMap {
    /// Empty for the program.
    pub fn path(&self) -> &CStr {
        // SAFETY: every object has a name.
        unsafe { CStr::from_ptr(self.name) }
    }

    fn value(&self, tag: u64) -> Option<u64> {
        // SAFETY: the dynamic section is mapped, and `value_of` stops at its last entry.
        value_of(tag, (0..).map(|index| unsafe { *self.dynamic.add(index) }))
    }

    fn table<T>(&self, tag: u64) -> Option<*const T> {
        // The loader has added the base already, unless the section is read-only.
        self.value(tag).map(|at| (if at < self.base { at + self.base } else { at }) as *const T)
    }

    fn relocations_in(&self, table: u64, size: u64) -> &[Relocation] {
        let (Some(table), Some(size)) = (self.table(table), self.value(size)) else { return &[] };
        // SAFETY: the loader reads the same entries.
        unsafe { core::slice::from_raw_parts(table, size as usize / size_of::<Relocation>()) }
    }

    /// Those of its data, but for the ones that only add its address.
    fn relocations(&self) -> &[Relocation] {
        let relative = self.value(DT_RELACOUNT).unwrap_or(0) as usize;
        self.relocations_in(DT_RELA, DT_RELASZ).get(relative..).unwrap_or_default()
    }

    /// Whether its code reaches thread-local variables at a fixed distance from the thread pointer.
    pub fn uses_static_tls(&self) -> bool {
        self.relocations().iter().any(|[_, info, _]| *info as u32 == TLS_OFFSET)
    }
}

#[cfg(target_arch = "x86_64")]
impl LinkMap {
    /// An address in it, as its file has it.
    pub fn offset_of(&self, address: usize) -> u64 {
        address as u64 - self.base
    }

    /// From the thread pointer to its thread-local variables, if that is fixed and it uses no others.
    ///
    /// # Safety
    /// It has been relocated.
    pub unsafe fn own_static_block(&self) -> Option<u64> {
        /// The relocation that gives the number of a variable's module.
        const TLS_MODULE: u32 = 16;
        let mut all = self.relocations().iter();
        if all.clone().any(|[_, info, _]| *info as u32 == TLS_MODULE && info >> 32 != 0) {
            return None;
        }
        // Without a symbol, the addend is an offset in its own block.
        let [place, _, addend] = all.find(|[_, info, _]| *info == u64::from(TLS_OFFSET))?;
        // SAFETY: the loader has written there.
        Some(unsafe { *((self.base + place) as *const u64) }.wrapping_sub(*addend))
    }

    /// Where it keeps the address of a function of another library.
    pub fn jump_slot(&self, function: &CStr) -> Option<*mut u64> {
        const DT_PLTRELSZ: u64 = 2;
        const DT_SYMTAB: u64 = 6;
        const DT_JMPREL: u64 = 23;
        let (symbols, names) =
            (self.table::<libc::Elf64_Sym>(DT_SYMTAB)?, self.table::<c_char>(DT_STRTAB)?);
        // SAFETY: a relocation names one of its symbols, and that one of its strings.
        let name = |info: u64| unsafe {
            CStr::from_ptr(names.add((*symbols.add(info as usize >> 32)).st_name as usize))
        };
        let mut slots = self.relocations_in(DT_JMPREL, DT_PLTRELSZ).iter();
        slots
            .find(|[_, info, _]| name(*info) == function)
            .map(|[place, ..]| (self.base + place) as *mut u64)
    }
}

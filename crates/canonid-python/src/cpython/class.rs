//! Reading a class and the layout of its instances. `getattr` on a class can run a metaclass's
//! code, and even a lookup by name can run a key's `__eq__`, so neither is used on users' classes.

use std::{
    ffi::{CStr, c_int, c_ulong, c_void},
    marker::PhantomData,
    ptr,
};

use canonid::Text;
use pyo3::{
    ffi,
    prelude::*,
    types::{PyDict, PyString, PyType},
};

use super::Raw;

/// From object.h, on 3.11 and later; the bit is unused before.
const MANAGED_DICT: c_ulong = 1 << 4;

/// From descrobject.h, on 3.15 and later: a slot of a tuple's subclass lies after the elements.
const AFTER_ITEMS: c_int = 1 << 4;

#[derive(Clone)]
pub struct Class<'py>(pub Bound<'py, PyType>);

/// A `__slots__` entry.
#[derive(Clone)]
pub struct Slot {
    pub name: String,
    offset: usize,
    is_after_items: bool,
}

impl<'py> Class<'py> {
    #[inline]
    pub fn of(object: &Bound<'py, PyAny>) -> Self {
        Self(object.get_type())
    }

    /// The object itself, if it is a class.
    pub fn from_object(object: &Bound<'py, PyAny>) -> Option<Self> {
        object.cast::<PyType>().ok().cloned().map(Self)
    }

    #[inline]
    fn raw(&self) -> *mut ffi::PyTypeObject {
        self.0.as_type_ptr()
    }

    #[inline]
    pub fn address(&self) -> usize {
        self.raw().addr()
    }

    #[inline]
    fn has_flag(&self, flag: c_ulong) -> bool {
        // SAFETY: the reference keeps the type alive, as it does throughout this type's methods.
        unsafe { ffi::PyType_HasFeature(self.raw(), flag) != 0 }
    }

    /// Only C code can make such a class, so its name can be trusted.
    pub fn is_native(&self) -> bool {
        self.has_flag(ffi::Py_TPFLAGS_IMMUTABLETYPE) || !self.has_flag(ffi::Py_TPFLAGS_HEAPTYPE)
    }

    /// Whether instances are descriptors.
    pub fn has_get(&self) -> bool {
        // SAFETY: a field of a live type.
        unsafe { (*self.raw()).tp_descr_get.is_some() }
    }

    /// Whether instances are the accessors that C classes have for their fields and methods.
    #[inline]
    pub fn is_c_accessor(&self) -> bool {
        let kinds = [
            &raw mut ffi::PyGetSetDescr_Type,
            &raw mut ffi::PyMemberDescr_Type,
            &raw mut ffi::PyMethodDescr_Type,
            &raw mut ffi::PyWrapperDescr_Type,
        ];
        kinds.contains(&self.raw())
    }

    /// What `accessor`, which is one of those, gives for `object`.
    #[inline]
    pub fn access(accessor: &Bound<'py, PyAny>, object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        // SAFETY: the slot is called on an instance of its type. It checks the object's type itself,
        // and returns a new reference or sets an error.
        unsafe {
            let get = (*Self::of(accessor).raw()).tp_descr_get?;
            Bound::from_owned_ptr_or_err(object.py(), get(accessor.as_ptr(), object.as_ptr(), ptr::null_mut())).ok()
        }
    }

    fn classes_in(&self, tuple: *mut ffi::PyObject) -> Vec<Self> {
        let tuple = (!tuple.is_null()).then_some(Raw(tuple, PhantomData));
        let elements = (0..).map_while(|index| tuple?.element(index));
        elements.filter_map(|class: Raw<'py>| Self::from_object(&class.bound())).collect()
    }

    pub fn mro(&self) -> Vec<Self> {
        // SAFETY: a field of a live type; it is null or a tuple that the type owns.
        self.classes_in(unsafe { (*self.raw()).tp_mro })
    }

    pub fn bases(&self) -> Vec<Self> {
        // SAFETY: as for the MRO.
        self.classes_in(unsafe { (*self.raw()).tp_bases })
    }

    /// The class and the chain of bases that its instances' memory is laid out by. Unlike the MRO,
    /// no metaclass can tamper with it.
    pub fn layout_chain(&self) -> impl Iterator<Item = Self> + use<'py> {
        std::iter::successors(Some(self.clone()), |class| {
            // SAFETY: `tp_base` is null or a type that this one keeps alive.
            let base = unsafe { Bound::from_borrowed_ptr_or_opt(class.0.py(), (*class.raw()).tp_base.cast()) }?;
            Self::from_object(&base)
        })
    }

    /// The class's own attributes.
    pub fn namespace(&self) -> Bound<'py, PyAny> {
        let py = self.0.py();
        // SAFETY: both give a dict or null, the first as a new reference and the second borrowed.
        let dict = unsafe {
            #[cfg(Py_3_12)]
            let dict = Bound::from_owned_ptr_or_opt(py, ffi::PyType_GetDict(self.raw()));
            #[cfg(not(Py_3_12))]
            let dict = Bound::from_borrowed_ptr_or_opt(py, (*self.raw()).tp_dict);
            dict
        };
        dict.unwrap_or_else(|| PyDict::new(py).into_any())
    }

    /// The class's own attribute of this name.
    pub fn own(&self, name: &str) -> Option<Bound<'py, PyAny>> {
        Raw::from(&self.namespace()).entry(name)
    }

    /// The attribute of this name on the class or the nearest base.
    pub fn inherited(&self, name: &str) -> Option<Bound<'py, PyAny>> {
        self.mro().iter().find_map(|class| class.own(name))
    }

    /// The module, unless `__module__` is something other than a string, and the qualified name.
    pub fn names(&self) -> (Option<String>, String) {
        let exactly = |object: Raw| object.text()?.code_points().map(char::from_u32).collect::<Option<String>>();
        // SAFETY: a type's name is a C string.
        let native = unsafe { CStr::from_ptr((*self.raw()).tp_name) }.to_string_lossy();
        let (module, name) = native.rsplit_once('.').unwrap_or(("builtins", &native));
        let Some(qualified) = self.qualified_name() else { return (Some(module.into()), name.into()) };
        let declared = self.own("__module__").and_then(|module| exactly((&module).into()));
        match exactly(qualified) {
            Some(qualified) => (declared.or(self.is_native().then(|| module.into())), qualified),
            None => (None, name.into()),
        }
    }

    /// A heap type's `__qualname__`.
    #[inline]
    pub fn qualified_name(&self) -> Option<Raw<'py>> {
        // SAFETY: the flag says that the type has this layout; the name is never null.
        let read = || Raw(unsafe { (*self.raw().cast::<ffi::PyHeapTypeObject>()).ht_qualname }, PhantomData);
        self.has_flag(ffi::Py_TPFLAGS_HEAPTYPE).then(read)
    }

    /// A number that changes whenever the class or a base does, if the interpreter has given it one.
    #[inline]
    pub fn version(&self) -> Option<u32> {
        let is_valid = cfg!(Py_3_13) || self.has_flag(ffi::Py_TPFLAGS_VALID_VERSION_TAG);
        // SAFETY: a field of a live type.
        Some(unsafe { (*self.raw()).tp_version_tag }).filter(|&tag| is_valid && tag != 0)
    }

    /// Asks the interpreter for a [`version`](Self::version).
    pub fn request_version(&self) {
        unsafe extern "C" {
            fn _PyType_Lookup(class: *mut ffi::PyTypeObject, name: *mut ffi::PyObject) -> *mut ffi::PyObject;
        }
        let mut has_plain_keys = true;
        for class in self.mro() {
            Raw::from(&class.namespace()).for_each_entry(|key, _| has_plain_keys &= key.is_exact_str());
        }
        if has_plain_keys {
            // SAFETY: a lookup assigns the version as a side effect, and among exact strings runs no code.
            unsafe { _PyType_Lookup(self.raw(), pyo3::intern!(self.0.py(), "__doc__").as_ptr()) };
        }
    }

    fn members(&self) -> impl Iterator<Item = &ffi::PyMemberDef> {
        // SAFETY: `tp_members` is null or an array that ends with a null name and lives as long as the type.
        unsafe {
            let first = (*self.raw()).tp_members;
            let all = (0..).map_while(move |index| (!first.is_null()).then(|| &*first.add(index)));
            all.take_while(|member| !member.name.is_null())
        }
    }

    fn member_name(member: &ffi::PyMemberDef) -> String {
        // SAFETY: `members` gives only those with a name.
        unsafe { CStr::from_ptr(member.name) }.to_string_lossy().into_owned()
    }

    /// The names of the C fields that the class itself exposes.
    pub fn member_names(&self) -> Vec<String> {
        self.members().map(Self::member_name).collect()
    }

    /// The slots that the class itself adds.
    pub fn slots(&self) -> Vec<Slot> {
        let slots =
            self.members().filter(|member| member.type_code == ffi::Py_T_OBJECT_EX && member.flags & !AFTER_ITEMS == 0);
        slots
            .map(|member| Slot {
                name: Self::member_name(member),
                offset: member.offset as usize,
                is_after_items: member.flags != 0,
            })
            .collect()
    }

    #[inline]
    pub fn has_instance_dict(&self) -> bool {
        // SAFETY: a field of a live type.
        self.has_flag(MANAGED_DICT) || unsafe { (*self.raw()).tp_dictoffset } != 0
    }

    /// Whether instances hold more than `base` does, apart from `slots` slots, a dict and weak references.
    pub fn hides_state_beyond(&self, base: &Self, slots: usize) -> bool {
        let layout = |class: &Self| {
            // SAFETY: fields of a live type.
            let raw = unsafe { &*class.raw() };
            let has_inline_dict = raw.tp_dictoffset != 0 && !class.has_flag(MANAGED_DICT);
            let pointers = usize::from(has_inline_dict) + usize::from(raw.tp_weaklistoffset > 0);
            (raw.tp_basicsize as usize - pointers * size_of::<usize>(), raw.tp_itemsize)
        };
        let ((size, item_size), (base_size, base_item_size)) = (layout(self), layout(base));
        size != base_size + slots * size_of::<usize>() || item_size != base_item_size
    }

    /// The objects that the part of `object` which this C class owns refers to, in its own order.
    pub fn referents(&self, object: &Bound<'py, PyAny>) -> Vec<Bound<'py, PyAny>> {
        unsafe extern "C" fn collect(referent: *mut ffi::PyObject, found: *mut c_void) -> c_int {
            // SAFETY: `found` is the vector passed below.
            unsafe { (*found.cast::<Vec<Raw>>()).push(Raw(referent, PhantomData)) };
            0
        }
        let mut found: Vec<Raw<'py>> = Vec::new();
        // SAFETY: the object was checked to have this class's layout, and traversal runs no Python code.
        unsafe {
            if let Some(traverse) = (*self.raw()).tp_traverse.filter(|_| self.lays_out(object)) {
                traverse(object.as_ptr(), collect, (&raw mut found).cast());
            }
        }
        found.into_iter().map(Raw::bound).collect()
    }

    pub(super) fn lays_out(&self, object: &Bound<'py, PyAny>) -> bool {
        Self::of(object).layout_chain().any(|class| class.0.is(&self.0))
    }
}

impl Slot {
    /// The slot's value, or `None` if it is unset.
    #[inline]
    pub fn read<'py>(&self, object: &Bound<'py, PyAny>) -> Option<Raw<'py>> {
        let items = if self.is_after_items { Raw::from(object).length() * size_of::<usize>() } else { 0 };
        // SAFETY: slots are only read from instances of the class that they were listed for, or of
        // one that `__class__` assignment has checked to have the same layout.
        let value = unsafe { *object.as_ptr().byte_add(self.offset + items).cast::<*mut ffi::PyObject>() };
        (!value.is_null()).then_some(Raw(value, PhantomData))
    }
}

impl<'py> Raw<'py> {
    /// The value under an exact ASCII string in a dict, found without calling any key's `__eq__`.
    pub fn entry(self, name: &str) -> Option<Bound<'py, PyAny>> {
        let mut found = None;
        self.for_each_entry(|key, value| {
            if key.is_named(name) {
                found = Some(value);
            }
        });
        found.map(Raw::bound)
    }

    /// The length of an exact dict.
    #[inline]
    pub fn entry_count(self) -> Option<usize> {
        (self.exact() == super::Builtin::Dict).then(|| self.stored_entry_count())
    }

    /// The members of an exact set. They last only until Python code runs.
    #[inline]
    pub fn set_members(self) -> Option<impl Iterator<Item = Self>> {
        if self.class() != &raw mut ffi::PySet_Type {
            return None;
        }
        // SAFETY: a set's table has `mask + 1` entries. An unused one has no key, and a removed one the hash -1.
        let table = unsafe {
            let set = &*self.0.cast::<ffi::PySetObject>();
            std::slice::from_raw_parts(set.table, set.mask as usize + 1)
        };
        Some(
            table
                .iter()
                .filter(|entry| !entry.key.is_null() && entry.hash != -1)
                .map(|entry| Self(entry.key, PhantomData)),
        )
    }

    /// Whether this is an exact str with this text.
    #[inline]
    pub fn is_named(self, name: &str) -> bool {
        self.is_exact_str()
            && match self.text() {
                Some(Text::Utf8(ascii)) => ascii == name,
                text => text.is_some_and(|text| text.code_points().eq(name.chars().map(u32::from))),
            }
    }

    /// An exact str with the text of this str, which may be of a subclass.
    pub fn exact_copy(self) -> Option<Bound<'py, PyString>> {
        self.text()?;
        // SAFETY: on a str this copies the characters, and returns a new str or null.
        unsafe {
            Some(
                Bound::from_owned_ptr_or_err(self.bound().py(), ffi::PyUnicode_FromObject(self.0))
                    .ok()?
                    .cast_into_unchecked(),
            )
        }
    }
}

/// An instance's `__dict__`, whatever its class has put under that name.
#[inline]
pub fn instance_dict<'py>(object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    if !Class::of(object).has_instance_dict() {
        return None;
    }
    // SAFETY: the call returns a new reference or sets an error.
    unsafe {
        Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetDict(object.as_ptr(), ptr::null_mut())).ok()
    }
}

impl Raw<'_> {
    /// An attribute of `sys`. Importing that module would call `builtins.__import__`, which can be replaced.
    pub fn system<'py>(py: Python<'py>, name: &CStr) -> Option<Bound<'py, PyAny>> {
        // SAFETY: the call returns a borrowed reference or null, and sets no error.
        unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PySys_GetObject(name.as_ptr())) }
    }
}

/// Keeps the cycle collector, and so any `__del__` of garbage, from running while it lives.
pub struct CollectorPause<'py>(bool, PhantomData<Python<'py>>);

impl<'py> CollectorPause<'py> {
    #[inline]
    pub fn new(_: Python<'py>) -> Self {
        // SAFETY: the thread is attached.
        Self(unsafe { ffi::PyGC_Disable() } != 0, PhantomData)
    }
}

impl Drop for CollectorPause<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.0 {
            // SAFETY: `'py` proves that the thread is still attached.
            unsafe { ffi::PyGC_Enable() };
        }
    }
}

//! The extension type of a dictionary's values, which arrow-rs has no place for and drops on import. It goes
//! on the dictionary's own field instead, where an IPC file has it.

use arrow_array::{Array, ArrayRef, ffi::FFI_ArrowSchema, make_array};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use canonid_data::map_children;

pub(super) fn with_extensions(field: &FieldRef, exported: &FFI_ArrowSchema) -> FieldRef {
    let mut children = exported.children();
    let mut child =
        |field: &FieldRef| children.next().map_or_else(|| field.clone(), |next| with_extensions(field, next));
    let mut field = Field::clone(field).with_data_type(map_children(field.data_type(), &mut child));
    for (key, value) in exported.dictionary().and_then(|values| values.metadata().ok()).iter().flatten() {
        field.metadata_mut().insert(key.clone(), value.clone());
    }
    field.into()
}

/// The same array, as a type that differs only in the metadata of its fields.
pub(super) fn retyped(array: ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == data_type {
        return Ok(array);
    }
    let mut types = Vec::new();
    map_children(data_type, &mut |field| {
        types.push(field.data_type().clone());
        field.clone()
    });
    let data = array.to_data();
    let children = data.child_data().iter().zip(&types);
    let children =
        children.map(|(child, wanted)| retyped(make_array(child.clone()), wanted).map(|child| child.to_data()));
    let children = children.collect::<Result<_, _>>()?;
    data.into_builder().data_type(data_type.clone()).child_data(children).build().map(make_array)
}

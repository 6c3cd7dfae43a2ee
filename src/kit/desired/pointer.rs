//! Reading and writing an object's fields by JSON pointer. Null stands for an absent field.

use serde_json::Value;

pub(super) fn at<'v>(object: &'v Value, pointer: &str) -> &'v Value {
    object.pointer(pointer).unwrap_or(&Value::Null)
}

/// Empty unless there is a string at `pointer`.
pub(super) fn text_at<'v>(object: &'v Value, pointer: &str) -> &'v str {
    at(object, pointer).as_str().unwrap_or_default()
}

/// Empty unless there is a list at `pointer`.
pub(super) fn items_at<'v>(object: &'v Value, pointer: &str) -> &'v [Value] {
    at(object, pointer).as_array().map_or(&[], Vec::as_slice)
}

/// Sets a field whose parent exists. Null removes it.
pub(super) fn put(object: &mut Value, pointer: &str, value: Value) {
    let (parent, name) = pointer.rsplit_once('/').unwrap_or_default();
    let Some(Value::Object(members)) = object.pointer_mut(parent) else {
        return;
    };
    if value.is_null() {
        members.remove(name);
    } else {
        members.insert(name.to_owned(), value);
    }
}

/// Makes the field at `pointer` in `target` what it is in `source`.
pub(super) fn copy(source: &Value, target: &mut Value, pointer: &str) {
    put(target, pointer, at(source, pointer).clone());
}

pub(super) fn group_and_kind(object: &Value) -> (&str, &str) {
    let api_version = text_at(object, "/apiVersion");
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    (group, text_at(object, "/kind"))
}

//! The further routing keys that a publisher gives in the `CC` and `BCC` headers.

use leveret_model::{ArrayBuf, BCC, CC, Error, MORE_KEYS, Table, TableBuf, Value, text};

use crate::catalog::quotas::Quotas;

/// The annotation with those keys, if the headers have any.
pub(crate) fn more_keys(headers: Option<Table<'_>>, quotas: &Quotas) -> Result<Option<TableBuf>, Error> {
    let (mut keys, mut count) = (None, 0);
    for entry in headers
        .unwrap_or_default()
        .entries()
        .filter(|it| it.name == CC.as_bytes() || it.name == BCC.as_bytes())
    {
        let Value::Array(array) = entry.value else {
            let (name, kind) = (text(entry.name), entry.type_name());
            return Err(Error::invalid(format!(
                "invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}"
            )));
        };
        count += array.texts().count();
        if count > quotas.max_cc_keys as usize {
            return Err(Error::invalid(format!(
                "CC and BCC have more keys than publish.max_cc_keys ({})",
                quotas.max_cc_keys
            )));
        }
        let keys = keys.get_or_insert_with(ArrayBuf::default);
        array.texts().for_each(|key| keys.push(Value::Text(key)));
    }
    Ok(keys.map(|keys| TableBuf::default().with(MORE_KEYS, keys.as_value())))
}

//! Handles the `NaN` and `Infinity` literals that Python's `json` module writes.

use memchr::{memchr2, memmem};

const NON_FINITE_LITERALS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
/// A JSON string, padded to the length of the longest literal.
const PLACEHOLDER: &[u8] = b"\"?\"      ";

/// A fast check that, if false, makes [`replace_non_finite_literals`] unnecessary.
pub fn may_have_non_finite_literals(json: &[u8]) -> bool {
    memmem::find(json, b"NaN").is_some() || memmem::find(json, b"Infinity").is_some()
}

/// Replaces each non-finite literal with the string `"?"`, which invalidates only its own field.
///
/// All byte offsets are preserved.
pub fn replace_non_finite_literals(json: &mut [u8]) {
    let mut offset = 0;
    while offset < json.len() {
        if json[offset] == b'"' {
            offset = find_string_end(json, offset + 1);
        } else if let Some(literal) =
            NON_FINITE_LITERALS.iter().find(|literal| json[offset..].starts_with(literal))
        {
            json[offset..offset + literal.len()].copy_from_slice(&PLACEHOLDER[..literal.len()]);
            offset += literal.len();
        } else {
            offset += 1;
        }
    }
}

/// Returns the offset after the closing quote of the string whose content starts at `offset`.
fn find_string_end(json: &[u8], mut offset: usize) -> usize {
    while let Some(distance) = json.get(offset..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        offset += distance;
        if json[offset] == b'"' {
            return offset + 1;
        }
        // Skip the backslash and the escaped byte.
        offset += 2;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replace_literals(json: &str) -> String {
        let mut bytes = json.as_bytes().to_vec();
        replace_non_finite_literals(&mut bytes);
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn replacement_preserves_offsets() {
        assert_eq!(replace_literals("[NaN,-Infinity,1]"), r#"["?","?"      ,1]"#);
    }

    #[test]
    fn strings_are_unchanged() {
        for json in [r#"["a\"NaN", "Infinity"]"#, r#""NaN\"#] {
            assert_eq!(replace_literals(json), json);
        }
    }
}

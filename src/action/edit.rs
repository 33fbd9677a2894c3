//! Replacements of byte ranges in a text.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TextEdit {
    pub range: Range<usize>,
    pub replacement: String,
}

/// Applies `edits`, in any order, to `text`. An edit whose range is invalid, or overlaps an earlier
/// range, is skipped.
pub fn apply_edits(text: &str, edits: &[TextEdit]) -> String {
    let mut sorted_edits: Vec<_> = edits.iter().collect();
    sorted_edits.sort_by_key(|edit| edit.range.start);
    let mut output = String::with_capacity(text.len());
    let mut offset = 0;
    for edit in sorted_edits {
        if let Some(unchanged) = text.get(offset..edit.range.start)
            && text.get(edit.range.clone()).is_some()
        {
            output.push_str(unchanged);
            output.push_str(&edit.replacement);
            offset = edit.range.end;
        }
    }
    output + &text[offset..]
}

//! Formats counts and percentages for display.

/// Formats `value` with thousands separators, as `1,581`.
pub fn format_count(value: usize) -> String {
    indicatif::HumanCount(value as u64).to_string()
}

/// Formats a count with a regular `noun`, as `1 step` or `1,581 steps`.
pub fn pluralize(value: usize, noun: &str) -> String {
    format!("{} {noun}{}", format_count(value), if value == 1 { "" } else { "s" })
}

/// Formats a 0–1 `fraction` as `67.0%`.
pub fn format_percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pluralize_uses_singular_only_for_one() {
        let actual = [0, 1, 1581].map(|count| pluralize(count, "step"));
        assert_eq!(actual, ["0 steps", "1 step", "1,581 steps"]);
    }
}

//! Parses the size and rotation of display 0 from `dumpsys` output.

use std::sync::LazyLock;

use regex::Regex;

use crate::{device::Display, geometry::Size};

static REAL_SIZE: LazyLock<Regex> = LazyLock::new(|| compile(", real ([0-9]+) x ([0-9]+)"));
static ROTATION: LazyLock<Regex> = LazyLock::new(|| compile(", rotation ([0-9]+)"));
static PHYSICAL_ID: LazyLock<Regex> = LazyLock::new(|| compile("uniqueId \"local:([0-9]+)"));
static LOGICAL_FRAME: LazyLock<Regex> =
    LazyLock::new(|| compile(r"logicalFrame=\[0, 0, ([0-9]+), ([0-9]+)"));
static ORIENTATION: LazyLock<Regex> = LazyLock::new(|| compile("orientation=([0-9]+)"));
static PHYSICAL_SIZE: LazyLock<Regex> =
    LazyLock::new(|| compile("Physical size: ([0-9]+)x([0-9]+)"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

fn parse_size(pattern: &Regex, line: &str) -> Option<Size> {
    let (_, [width, height]) = pattern.captures(line)?.extract();
    Size::checked(width.parse().ok()?, height.parse().ok()?).ok()
}

fn parse_rotation(pattern: &Regex, line: &str) -> Option<u8> {
    pattern.captures(line)?[1].parse().ok().filter(|quarter_turns| *quarter_turns < 4)
}

/// Parses the panel's unrotated size from the output of `wm size`.
pub(super) fn parse_physical_size(output: &str) -> Option<Size> {
    parse_size(&PHYSICAL_SIZE, output)
}

impl Display {
    /// Parses the output of `dumpsys display`.
    pub fn from_dumpsys(output: &str) -> Option<Self> {
        let line = (output.lines().map(str::trim))
            .skip_while(|line| *line != "mDisplayId=0")
            .find(|line| line.starts_with("mOverrideDisplayInfo="))?;
        let has_multiple_displays = output.matches("DisplayDeviceInfo{").count() > 1;
        // Ids 0 and 1 are the port indices of older Android versions, not physical ids.
        let physical_id = (PHYSICAL_ID.captures(line))
            .and_then(|captures| captures[1].parse().ok())
            .filter(|id| has_multiple_displays && *id > 1);
        Some(Self {
            size: parse_size(&REAL_SIZE, line)?,
            rotation: parse_rotation(&ROTATION, line)?,
            physical_id,
        })
    }

    /// Parses the output of `dumpsys input`, which has the same values from Android 10 on.
    pub fn from_viewport(output: &str) -> Option<Self> {
        let line = output.lines().find(|line| line.contains("Viewport INTERNAL: displayId=0,"))?;
        Some(Self {
            size: parse_size(&LOGICAL_FRAME, line)?,
            rotation: parse_rotation(&ORIENTATION, line)?,
            physical_id: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dumpsys_gives_the_override_of_display_zero() {
        let output = r#"DisplayDeviceInfo{"a"} DisplayDeviceInfo{"b"}
        mDisplayId=1
        mOverrideDisplayInfo=DisplayInfo{"Cover", displayId 1, real 720 x 748, rotation 0, uniqueId "local:5"}
        mDisplayId=0
        mBaseDisplayInfo=DisplayInfo{"内置屏幕", displayId 0", real 1080 x 2400, rotation 0}
        mOverrideDisplayInfo=DisplayInfo{"内置屏幕", displayId 0", real 1600 x 720, largest app 9 x 9, rotation 3, uniqueId "local:4619827259835644672"}"#;
        let physical_id = Some(4619827259835644672);
        let expected = Display { size: Size::new(1600, 720), rotation: 3, physical_id };
        assert_eq!(Display::from_dumpsys(output), Some(expected));
    }

    #[test]
    fn error_output_gives_no_display() {
        assert_eq!(Display::from_dumpsys("Can't find service: display"), None);
    }

    #[test]
    fn viewport_gives_size_and_rotation() {
        let output =
            "Viewport INTERNAL: displayId=0, orientation=1, logicalFrame=[0, 0, 2400, 1080]";
        let expected = Display { size: Size::new(2400, 1080), rotation: 1, physical_id: None };
        assert_eq!(Display::from_viewport(output), Some(expected));
    }
}

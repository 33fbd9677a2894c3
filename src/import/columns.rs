//! The usual names of a table's columns, and the trace keys that they stand for.

use std::{collections::HashMap, sync::LazyLock};

use crate::model::FieldRole;

/// The help text for a table that has none of the names.
pub const USAGE_HINT: &str = "A table's usual columns are: image (or screenshot, img_path); \
                         instruction (or prompt); reply (or response, output), or point (or \
                         pred), or x and y; box, or bbox, or x1, y1, x2 and y2, or truth_x and \
                         truth_y; and width and height";

/// Each trace key, with its column names. A key such as `point.1` is one number of a list.
const NAMES: &[(&str, &str)] = &[
    ("id", "id sampleid stepid uid"),
    ("instruction", "instruction prompt query question description"),
    (
        "image",
        "image imagepath imagefile imagefilename imagename img imgpath imgfilename screenshot \
         screenshotpath screenshotfile picture file filename filepath path",
    ),
    ("image_after", "imageafter screenshotafter"),
    ("size", "size imgsize imagesize screensize resolution"),
    ("size.0", "width imagewidth imgwidth imgw screenwidth"),
    ("size.1", "height imageheight imgheight imgh screenheight"),
    (
        "reply",
        "reply response rawresponse modelresponse output rawoutput modeloutput completion answer \
         action prediction",
    ),
    (
        "point",
        "point pred predicted predpoint predictedpoint coordinate coordinates click clickpoint \
         stated",
    ),
    ("point.0", "x predx predictedx predictionx clickx statedx pointx modelx"),
    ("point.1", "y predy predictedy predictiony clicky statedy pointy modely"),
    ("executed", "executed"),
    ("executed.0", "executedx"),
    ("executed.1", "executedy"),
    ("truth", "truth gtpoint targetpoint truepoint"),
    ("truth.0", "truthx gtx targetx truex"),
    ("truth.1", "truthy gty targety truey"),
    ("box", "box xyxy boxxyxy bboxxyxy"),
    ("box.0", "x1 xmin left boxx1 bboxx1 gtx1 targetx1 boxleft boxx bboxx"),
    ("box.1", "y1 ymin top boxy1 bboxy1 gty1 targety1 boxtop boxy bboxy"),
    ("box.2", "x2 xmax right boxx2 bboxx2 gtx2 targetx2 boxright"),
    ("box.3", "y2 ymax bottom boxy2 bboxy2 gty2 targety2 boxbottom"),
    ("extent.0", "w boxw boxwidth bboxw bboxwidth targetw targetwidth"),
    ("extent.1", "h boxh boxheight bboxh bboxheight targeth targetheight"),
    ("xywh", "xywh boxxywh bboxxywh"),
    ("bbox", "bbox boundingbox gtbox gtbbox targetbox targetbbox target gt groundtruth"),
    ("space", "space"),
    ("coord_scale", "coordscale"),
    ("model", "model modelname"),
    ("latency_ms", "latencyms"),
];

/// The keys of the native trace that no [`FieldRole`] stands for.
const OTHER_NATIVE_KEYS: &str = "space coord_scale chosen_space variant task repeat latency_ms goal \
    success hit note marked pending cut_off display elements tapscope gesture points \
    executed_normalized boxes normalized_box polygon nowhere timeout error rejected tags \
    exported_by unreadable_input";

pub fn is_native_key(name: &str) -> bool {
    name.parse::<FieldRole>().is_ok() || OTHER_NATIVE_KEYS.split(' ').any(|key| key == name)
}

/// Whether a column with this `key` keeps its meaning without a role.
pub fn is_passed_through(key: &str) -> bool {
    matches!(key, "space" | "coord_scale" | "latency_ms")
}

fn find_field_role(key: &str) -> Option<FieldRole> {
    match strip_index(key) {
        "extent" | "xywh" | "bbox" => Some(FieldRole::Box),
        key => key.parse().ok(),
    }
}

/// Whether the name `column` is listed for `role`.
pub fn is_documented(column: &str, role: FieldRole) -> bool {
    column == role.name() || find_key(column).and_then(find_field_role) == Some(role)
}

/// The roles that `names` fill by their documented meaning alone.
pub fn group_documented_columns(names: &[&str]) -> Vec<(FieldRole, Vec<String>)> {
    let get_key = |name: &str| find_key(name).or((name == "episode").then_some("episode"));
    let keyed: Vec<_> = names.iter().filter_map(|name| Some((get_key(name)?, *name))).collect();
    let mut groups = Vec::new();
    for (key, name) in &keyed {
        let Some(role) = find_field_role(key) else { continue };
        if !key.contains('.') {
            groups.push((role, vec![(*name).to_owned()]));
        } else if *key == format!("{role}.0") {
            let find_column = |index: usize| {
                let expected = format!("{role}.{index}");
                keyed.iter().find(|(key, _)| *key == expected).map(|(_, name)| (*name).to_owned())
            };
            let column_count = role.field_counts().last().copied().unwrap_or_default();
            let paths: Option<_> = (0..column_count).map(find_column).collect();
            groups.extend(paths.map(|paths| (role, paths)));
        }
    }
    groups
}

/// The part of a step that a column supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnRole {
    Image,
    Size,
    Click,
    Target,
}

/// The trace key of `column`. Letter case, spaces and punctuation are ignored.
pub fn find_key(column: &str) -> Option<&'static str> {
    static KEYS_BY_NAME: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let entries =
            NAMES.iter().flat_map(|(key, names)| names.split(' ').map(|name| (name, *key)));
        entries.collect()
    });
    let mut normalized = column.to_ascii_lowercase();
    normalized.retain(char::is_alphanumeric);
    KEYS_BY_NAME.get(normalized.as_str()).copied()
}

/// `point` for `point.1`.
pub fn strip_index(key: &str) -> &str {
    key.split_once('.').map_or(key, |(list_key, _)| list_key)
}

pub fn get_role(key: &str) -> Option<ColumnRole> {
    match strip_index(key) {
        "image" => Some(ColumnRole::Image),
        "size" => Some(ColumnRole::Size),
        "reply" | "point" | "executed" => Some(ColumnRole::Click),
        "truth" | "box" | "xywh" | "bbox" => Some(ColumnRole::Target),
        _ => None,
    }
}

/// Whether `roles` hold a click or a target, and one other role.
pub fn can_form_step(roles: impl Iterator<Item = ColumnRole>) -> bool {
    let roles: std::collections::HashSet<_> = roles.collect();
    roles.len() >= 2 && (roles.contains(&ColumnRole::Click) || roles.contains(&ColumnRole::Target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_column_names_keep_their_keys() {
        let cases = [
            ("Reply", "reply"),
            ("picture", "image"),
            ("stated", "point"),
            ("Stated X", "point.0"),
        ];
        for (column, key) in cases {
            assert_eq!(find_key(column), Some(key), "{column}");
        }
    }
}

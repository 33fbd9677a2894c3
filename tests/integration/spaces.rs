use proptest::prelude::*;
use tapscope::geometry::{
    CoordinateUnit, Crop, PRESETS, Point, Preset, Resize, Rotation, SecondaryTransform, Size,
    Space, Vector, format_point,
};

use crate::support::{fixture_path, from, json_lines_file};

fn convert_point(space: &str, size: [u32; 2], predicted: [f64; 2]) -> [f64; 2] {
    let mapping = space.parse::<Space>().unwrap().mapping_for(Size::new(size[0], size[1])).unwrap();
    mapping.image_from_model(predicted.into()).to_array()
}

#[test]
fn resize_rules_match_every_vector() {
    for case in json_lines_file(fixture_path("vectors/resize.jsonl")) {
        let parameters = case["params"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!(",{key}={value}"));
        let space: Space =
            format!("resize:{}{}", case["rule"].as_str().unwrap(), parameters.collect::<String>())
                .parse()
                .unwrap();
        let actual = space
            .mapping_for(Size::new(from(&case["width"]), from(&case["height"])))
            .ok()
            .map(|mapping| mapping.model_size());
        assert_eq!(
            actual,
            case["out_width"].as_f64().zip(case["out_height"].as_f64()).map(Into::into),
            "{case}"
        );
    }
}

#[test]
fn taps_round_half_to_even_and_the_far_edge_is_the_last_pixel() {
    let tap = |space, predicted| {
        Size::new(1920, 1080).tap_pixel(convert_point(space, [1920, 1080], predicted).into())
    };
    assert_eq!(tap("1024", [88.0, 238.0]), Some([165, 251]));
    assert_eq!(tap("1000", [611.0, 645.0]), Some([1173, 697]));
    assert_eq!(tap("1024", [12.0, 0.0]), Some([22, 0]));
    assert_eq!(tap("1000", [1000.0, 1000.0]), Some([1919, 1079]));
    assert_eq!(tap("1000", [1000.1, 5.0]), None);
    assert_eq!(tap("pixels", [-0.2, 5.0]), None);
}

#[test]
fn modifiers_transform_point_as_documented() {
    assert_eq!(convert_point("pixels", [1920, 1080], [500.5, 3.25]), [500.5, 3.25]);
    assert_eq!(convert_point("grid:1000+yx", [2000, 1000], [100.0, 500.0]), [1000.0, 100.0]);
    assert_eq!(convert_point("pixels+turn:90", [2360, 1640], [1481.0, 2142.0]), [2142.0, 159.0]);
    assert_eq!(
        convert_point("grid:1000+crop:711,0,498,1080", [1920, 1080], [500.0, 500.0]),
        [960.0, 540.0]
    );
    assert_eq!(
        convert_point("pixels+letterbox:1000x1000", [2000, 1000], [500.0, 250.0]),
        [1000.0, 0.0]
    );
    assert_eq!(convert_point("pixels+undo:grid:1000", [2000, 500], [400.0, 100.0]), [200.0, 200.0]);
    assert_eq!(
        convert_point("Scale:0.5, 0.25 + offset:-3,+4", [900, 900], [10.0, 10.0]),
        [17.0, 44.0]
    );
    assert_eq!(
        format_point(Size::new(498, 1080).normalized_from_image(Point::new(300.0, 600.0)), 2),
        "603.62, 556.07"
    );
}

#[test]
fn deltas_scale_keep_their_sign_and_ignore_translation() {
    let mapping = "grid:1000+offset:50,70"
        .parse::<Space>()
        .unwrap()
        .mapping_for(Size::new(2000, 500))
        .unwrap();
    assert_eq!(mapping.image_from_delta(Vector::new(-100.0, 200.0)), Vector::new(-200.0, 100.0));
}

#[test]
fn invalid_notation_reports_reason() {
    let cases = [
        ("grid:0", "above zero"),
        ("grid:nan", r#"got "nan""#),
        ("scale:1,2,3", "expected 2, got 3"),
        ("resize:claude", "requires max_edge=N"),
        ("resize:area,max_pixels=0", r#"got "max_pixels=0""#),
        ("resize:area,max_pixels=9,factor=2", "unexpected parameter factor=2"),
        ("resize:fit", "one of claude, smart_resize, openai_patch, openai_tile, long_edge"),
        ("pixels+turn:45", "90, 180 or 270 degrees, got 45"),
        ("pixels+yx+yx", "duplicate modifier `yx`"),
        ("pixels+flip", r#"unknown modifier "flip""#),
        ("aligned:0x5", "invalid size 0×5"),
        ("banana", "expected pixels"),
    ];
    for (text, expected) in cases {
        let message = text.parse::<Space>().unwrap_err().to_string();
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

/// The notation is stored in profiles, annotations and traces, so its text must not change.
#[test]
fn notation_is_written_as_released() {
    let canonical_forms = [
        "pixels",
        "normalized",
        "grid:1000",
        "grid:1280x720",
        "aligned:640x480",
        "bins:1000",
        "scale:0.5,0.5",
        "ratio:2",
        "resize:claude,max_edge=1568,max_tokens=1568",
        "resize:smart_resize,factor=28,min_pixels=3136,max_pixels=1003520",
        "resize:openai_patch,max_edge=512",
        "resize:openai_patch,max_edge=2048,max_patches=2500",
        "resize:openai_tile,max_edge=2048,short_edge=768",
        "resize:long_edge,max_edge=1024",
        "resize:short_edge,max_edge=768",
        "resize:area,max_pixels=1000000",
        "pixels+undo:grid:1000",
        "grid:1+yx+then:ratio:2+letterbox:64x48+turn:270+crop:1,2,30,40+offset:0,-30.5",
    ];
    for text in canonical_forms {
        let space: Space = text.parse().unwrap();
        assert_eq!(serde_json::to_value(space).unwrap(), text);
    }
}

#[test]
fn presets_are_found_by_name_and_by_model() {
    for preset in PRESETS {
        assert_eq!(preset.name.parse(), Ok(Space::from_unit(preset.unit)));
    }
    let find_preset = |model| Preset::for_model(model).map(|preset| preset.name);
    assert_eq!(find_preset("anthropic/claude-opus-4-7"), Some("claude-4.7"));
    assert_eq!(find_preset("claude-opus-4-20250514"), Some("claude-4.6"));
    assert_eq!(find_preset("Qwen/Qwen2.5-VL-7B-Instruct"), Some("qwen2.5-vl"));
    assert_eq!(find_preset("my-own-model"), None);
}

fn any_size() -> impl Strategy<Value = Size> {
    (40u32..5000, 40u32..5000).prop_map(|(width, height)| Size::new(width, height))
}

fn any_unit() -> impl Strategy<Value = CoordinateUnit> {
    let factor = || 0.05..2000.0;
    let budget = || 200u32..4000;
    prop_oneof![
        Just(CoordinateUnit::Pixels),
        Just(CoordinateUnit::Normalized),
        [factor(), factor()].prop_map(CoordinateUnit::Grid),
        [0.05..20.0, 0.05..20.0].prop_map(CoordinateUnit::Scale),
        (0.05..20.0).prop_map(CoordinateUnit::Ratio),
        factor().prop_map(CoordinateUnit::Bins),
        any_size().prop_map(CoordinateUnit::Aligned),
        budget().prop_map(|edge| CoordinateUnit::Resize(Resize::LongEdge(edge))),
        budget().prop_map(|edge| CoordinateUnit::Resize(Resize::ShortEdge(edge))),
        budget().prop_map(|root| CoordinateUnit::Resize(Resize::Area(root * root))),
        prop::sample::select(PRESETS.iter().map(|preset| preset.unit).collect::<Vec<_>>()),
    ]
}

prop_compose! {
    fn any_space()(
        unit in any_unit(),
        y_first: bool,
        letterbox in prop::option::of(any_size()),
        rotation in prop::sample::select(&Rotation::ALL[..]),
        secondary in prop::option::of(prop_oneof![
            any_unit().prop_map(SecondaryTransform::Then),
            any_unit().prop_map(SecondaryTransform::Undo),
        ]),
        crop in prop::option::of(([-500.0..500.0, -500.0..500.0], any_size())),
        offset in [-2000.0..2000.0, -2000.0..2000.0],
    ) -> Space {
        let crop = crop.map(|(origin, size)| Crop { origin: origin.into(), size });
        Space { unit, y_first, secondary, letterbox, rotation, crop, offset: offset.into() }
    }
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn notation_round_trips(space in any_space()) {
        prop_assert_eq!(space.to_string().parse(), Ok(space));
    }

    #[test]
    fn mapping_round_trips(
        space in any_space(),
        size in any_size(),
        point in [-100.0..6000.0, -100.0..6000.0],
    ) {
        let mapping = space.mapping_for(size).unwrap();
        let expected = Point::from(point);
        let actual = mapping.image_from_model(mapping.model_from_image(expected));
        prop_assert!(actual.distance_to(expected) < 1e-5, "expected {expected:?}, got {actual:?}");
    }
}

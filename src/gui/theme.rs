//! Colors, fonts and spacing. No other part of the window builds a color.

use std::sync::Arc;

use egui::{
    Color32, CornerRadius, FontData, FontDefinitions, FontFamily, FontId, Shadow, Stroke,
    TextStyle, Theme, style::WidgetVisuals, vec2,
};

use crate::{
    analysis::Outcome,
    export::FONT,
    overlay::{HALO_COLOR, Role},
};

pub const CORNER_RADIUS: u8 = 6;
/// The height of a button or a field.
pub const CONTROL_HEIGHT: f32 = 26.0;
pub const BODY_FONT_SIZE: f32 = 13.0;
pub const HINT_FONT_SIZE: f32 = 12.0;
pub const SMALL_FONT_SIZE: f32 = 11.5;

/// The colors of one theme.
pub struct Tokens {
    is_dark: bool,
    pub panel: Color32,
    pub canvas: Color32,
    /// The fill of a frame whose screenshot is missing.
    pub placeholder: Color32,
    pub card: Color32,
    pub field: Color32,
    pub button: Color32,
    pub hover: Color32,
    /// The inside of a checkbox or a radio button.
    checkbox_fill: Color32,
    pub border: Color32,
    pub text: Color32,
    pub weak: Color32,
    pub accent: Color32,
    pub primary: Color32,
    pub on_primary: Color32,
    pub selected: Color32,
    pub hit: Color32,
    pub miss: Color32,
    pub warning: Color32,
    pub armed: Color32,
}

const fn from_hex(color: u32) -> Color32 {
    Color32::from_rgb((color >> 16) as u8, (color >> 8) as u8, color as u8)
}

const DARK: Tokens = Tokens {
    is_dark: true,
    panel: from_hex(0x16181d),
    canvas: from_hex(0x0c0d11),
    placeholder: from_hex(0x2a2e38),
    card: from_hex(0x1e2128),
    field: from_hex(0x0f1115),
    button: from_hex(0x2a2e38),
    hover: from_hex(0x343945),
    checkbox_fill: from_hex(0x3d4352),
    border: from_hex(0x2c303a),
    text: from_hex(0xe3e6ed),
    weak: from_hex(0x949cad),
    accent: from_hex(0x86b0ff),
    primary: from_hex(0x3568dc),
    on_primary: Color32::WHITE,
    selected: from_hex(0x243352),
    hit: from_hex(0x4ade80),
    miss: from_hex(0xff7b7b),
    warning: from_hex(0xf5b84a),
    armed: from_hex(0xd92d3a),
};

const LIGHT: Tokens = Tokens {
    is_dark: false,
    panel: from_hex(0xfbfbfd),
    canvas: from_hex(0xdfe2e8),
    placeholder: from_hex(0x9aa2b1),
    card: from_hex(0xf0f2f6),
    field: Color32::WHITE,
    button: from_hex(0xe3e6ed),
    hover: from_hex(0xd6dae3),
    checkbox_fill: from_hex(0xc9cfdb),
    border: from_hex(0xd9dde5),
    text: from_hex(0x1c2029),
    weak: from_hex(0x5f6879),
    accent: from_hex(0x1f55cc),
    primary: from_hex(0x2c62dd),
    on_primary: Color32::WHITE,
    selected: from_hex(0xdbe6fd),
    hit: from_hex(0x14803c),
    miss: from_hex(0xc9252f),
    warning: from_hex(0x9a5d00),
    armed: from_hex(0xd92d3a),
};

pub fn tokens(ui: &egui::Ui) -> &'static Tokens {
    if ui.visuals().dark_mode { &DARK } else { &LIGHT }
}

/// A role's color on a screenshot.
pub fn overlay_color(role: Role) -> Color32 {
    let [red, green, blue] = role.color();
    Color32::from_rgb(red, green, blue)
}

/// The dark outline of a marker, or the background of a label.
pub fn halo_color(opacity: u8) -> Color32 {
    Color32::from_rgba_unmultiplied(HALO_COLOR[0], HALO_COLOR[1], HALO_COLOR[2], opacity)
}

/// The color of a miss or an anomaly, on a label's dark background.
pub fn suspect_color() -> Color32 {
    DARK.warning
}

impl Tokens {
    pub fn success_color(&self, success: Option<bool>) -> Color32 {
        match success {
            Some(true) => self.hit,
            Some(false) => self.miss,
            None => self.weak,
        }
    }

    /// A role's color on a panel: the same hue, dark enough to read on a light one.
    pub fn role_color(&self, role: Role) -> Color32 {
        let mut color = egui::ecolor::HsvaGamma::from(overlay_color(role));
        if !self.is_dark {
            color.s = (color.s * 1.6).min(1.0);
            color.v *= 0.64;
        }
        color.into()
    }

    pub fn outcome_color(&self, outcome: Outcome) -> Color32 {
        match outcome {
            Outcome::Hit => self.hit,
            Outcome::Miss => self.miss,
            Outcome::Unscored(_) => self.weak,
            _ => self.warning,
        }
    }
}

pub fn strong_font(size: f32) -> FontId {
    FontId::new(size, FontFamily::Name("strong".into()))
}

pub fn install(egui_ctx: &egui::Context) {
    let mut fonts = FontDefinitions::empty();
    let files: [(_, &'static [u8]); 4] = [
        ("regular", FONT),
        ("strong", include_bytes!("../../assets/fonts/Inter-SemiBold.otf")),
        ("mono", include_bytes!("../../assets/fonts/JetBrainsMono-Regular.ttf")),
        ("icons", lucide_icons::LUCIDE_FONT_BYTES),
    ];
    for (name, bytes) in files {
        // Icons are drawn to the baseline, which leaves them high beside text.
        let tweak = egui::FontTweak {
            y_offset_factor: if name == "icons" { 0.13 } else { 0.04 },
            ..Default::default()
        };
        fonts.font_data.insert(name.into(), Arc::new(FontData::from_static(bytes).tweak(tweak)));
    }
    for (family, text_font) in [
        (FontFamily::Proportional, "regular"),
        (strong_font(BODY_FONT_SIZE).family, "strong"),
        (FontFamily::Monospace, "mono"),
    ] {
        fonts.families.insert(family, vec![text_font.into(), "icons".into()]);
    }
    egui_ctx.set_fonts(fonts);
    egui_ctx.style_mut_of(Theme::Dark, |style| apply_tokens(style, &DARK));
    egui_ctx.style_mut_of(Theme::Light, |style| apply_tokens(style, &LIGHT));
}

fn apply_tokens(style: &mut egui::Style, tokens: &Tokens) {
    style.text_styles = [
        (TextStyle::Small, FontId::proportional(SMALL_FONT_SIZE)),
        (TextStyle::Body, FontId::proportional(BODY_FONT_SIZE)),
        (TextStyle::Button, FontId::proportional(BODY_FONT_SIZE)),
        (TextStyle::Heading, strong_font(16.0)),
        (TextStyle::Monospace, FontId::monospace(SMALL_FONT_SIZE)),
    ]
    .into();
    style.animation_time = 0.0;
    style.scroll_animation = egui::style::ScrollAnimation::none();
    style.interaction.selectable_labels = false;
    configure_spacing(&mut style.spacing);
    configure_visuals(&mut style.visuals, tokens);
}

fn configure_spacing(spacing: &mut egui::Spacing) {
    spacing.item_spacing = vec2(6.0, 6.0);
    spacing.button_padding = vec2(9.0, 4.0);
    spacing.interact_size = vec2(24.0, CONTROL_HEIGHT);
    spacing.menu_margin = 6.into();
    spacing.window_margin = 18.into();
    spacing.extra_text_line_spacing = 2.0;
    spacing.combo_height = 360.0;
    spacing.indent = 14.0;
}

fn configure_visuals(visuals: &mut egui::Visuals, tokens: &Tokens) {
    visuals.panel_fill = tokens.panel;
    visuals.window_fill = tokens.panel;
    visuals.window_stroke = Stroke::new(1.0, tokens.hover);
    visuals.extreme_bg_color = tokens.field;
    visuals.faint_bg_color = tokens.card;
    visuals.hyperlink_color = tokens.accent;
    visuals.weak_text_color = Some(tokens.weak);
    visuals.warn_fg_color = tokens.warning;
    visuals.error_fg_color = tokens.miss;
    visuals.selection.bg_fill = tokens.selected;
    visuals.selection.stroke = Stroke::new(1.0, tokens.accent);
    visuals.window_corner_radius = CornerRadius::same(10);
    visuals.menu_corner_radius = CornerRadius::same(8);
    visuals.popup_shadow = Shadow {
        offset: [0, 4],
        blur: 14,
        spread: 0,
        color: Color32::from_black_alpha(if tokens.is_dark { 110 } else { 35 }),
    };
    visuals.window_shadow = visuals.popup_shadow;
    visuals.indent_has_left_vline = false;
    // A blinking cursor would keep an idle window drawing.
    visuals.text_cursor.blink = false;

    let create_visuals = |fill, border| WidgetVisuals {
        bg_fill: tokens.checkbox_fill,
        weak_bg_fill: fill,
        bg_stroke: Stroke::new(1.0, border),
        fg_stroke: Stroke::new(1.3, tokens.text),
        corner_radius: CornerRadius::same(CORNER_RADIUS),
        expansion: 0.0,
    };
    visuals.widgets.noninteractive = create_visuals(tokens.panel, tokens.border);
    visuals.widgets.inactive = create_visuals(tokens.button, tokens.button);
    visuals.widgets.hovered = create_visuals(tokens.hover, tokens.hover);
    visuals.widgets.active = create_visuals(tokens.hover, tokens.accent);
    visuals.widgets.open = create_visuals(tokens.hover, tokens.border);
}

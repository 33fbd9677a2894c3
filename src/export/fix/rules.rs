//! Each resize rule in Python and JavaScript. A system test runs them against [`Resize::apply`].

use super::code::Language;
use crate::geometry::Resize;

/// One function in both languages.
struct Helper {
    python: &'static str,
    javascript: &'static str,
}

/// What is needed to call a rule.
pub struct RuleSource {
    /// The rule's function, after those that it calls.
    pub helpers: Vec<&'static str>,
    /// In snake case.
    pub function_name: &'static str,
    /// The arguments that follow the width and the height.
    pub arguments: String,
}

const PRELUDE: Helper = Helper {
    python: "import math",
    javascript: "\
// Rounds halves to even, as Python does.
const round = (value) => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));",
};

const SHRINK: Helper = Helper {
    python: "\
def shrink(w, h, limit, length, to_int=round):
    if limit >= length:
        return w, h
    return max(1, to_int(w * limit / length)), max(1, to_int(h * limit / length))",
    javascript: "\
function shrink(w, h, limit, length, toInt = round) {
  if (limit >= length) return [w, h];
  return [w, h].map((side) => Math.max(1, toInt(side * limit / length)));
}",
};

const CLAUDE: Helper = Helper {
    python: "\
def resize_for_claude(w, h, max_edge, max_tokens):
    aspect_ratio = max(w, h) / min(w, h)
    for long in range(min(max(w, h), max_edge), 0, -1):
        short = max(1, round(long / aspect_ratio))
        if math.ceil(long / 28) * math.ceil(short / 28) <= max_tokens:
            break
    return (long, short) if w >= h else (short, long)",
    javascript: "\
function resizeForClaude(w, h, maxEdge, maxTokens) {
  const aspectRatio = Math.max(w, h) / Math.min(w, h);
  for (let long = Math.min(Math.max(w, h), maxEdge); ; long--) {
    const short = Math.max(1, round(long / aspectRatio));
    if (long === 1 || Math.ceil(long / 28) * Math.ceil(short / 28) <= maxTokens) {
      return w >= h ? [long, short] : [short, long];
    }
  }
}",
};

const SMART: Helper = Helper {
    python: "\
def smart_resize(w, h, factor, min_pixels, max_pixels):
    sides = [max(1, round(side / factor)) * factor for side in (w, h)]
    if sides[0] * sides[1] > max_pixels:
        beta = math.sqrt(w * h / max_pixels)
        return [max(1, math.floor(side / beta / factor)) * factor for side in (w, h)]
    if sides[0] * sides[1] < min_pixels:
        beta = math.sqrt(min_pixels / (w * h))
        return [math.ceil(side * beta / factor) * factor for side in (w, h)]
    return sides",
    javascript: "\
function smartResize(w, h, factor, minPixels, maxPixels) {
  const sides = [w, h].map((side) => Math.max(1, round(side / factor)) * factor);
  if (sides[0] * sides[1] > maxPixels) {
    const beta = Math.sqrt(w * h / maxPixels);
    return [w, h].map((side) => Math.max(1, Math.floor(side / beta / factor)) * factor);
  }
  if (sides[0] * sides[1] < minPixels) {
    const beta = Math.sqrt(minPixels / (w * h));
    return [w, h].map((side) => Math.ceil(side * beta / factor) * factor);
  }
  return sides;
}",
};

const OPENAI_PATCH: Helper = Helper {
    python: "\
def resize_to_patches(w, h, max_edge, max_patches):
    w, h = shrink(w, h, max_edge, max(w, h))
    if math.ceil(w / 32) * math.ceil(h / 32) <= max_patches:
        return w, h
    scale = math.sqrt(32 * 32 * max_patches / (w * h))
    new_w, new_h = [max(1, math.floor(side * scale / 32)) * 32 for side in (w, h)]
    if new_w / w <= new_h / h:
        return shrink(w, h, new_w, w, math.floor)
    return shrink(w, h, new_h, h, math.floor)",
    javascript: "\
function resizeToPatches(w, h, maxEdge, maxPatches) {
  [w, h] = shrink(w, h, maxEdge, Math.max(w, h));
  if (Math.ceil(w / 32) * Math.ceil(h / 32) <= maxPatches) return [w, h];
  const scale = Math.sqrt(32 * 32 * maxPatches / (w * h));
  const [newW, newH] = [w, h].map((side) => Math.max(1, Math.floor(side * scale / 32)) * 32);
  if (newW / w <= newH / h) return shrink(w, h, newW, w, Math.floor);
  return shrink(w, h, newH, h, Math.floor);
}",
};

const OPENAI_TILE: Helper = Helper {
    python: "\
def resize_to_tiles(w, h, max_edge, short_edge):
    w, h = shrink(w, h, max_edge, max(w, h))
    return shrink(w, h, short_edge, min(w, h), math.floor)",
    javascript: "\
function resizeToTiles(w, h, maxEdge, shortEdge) {
  [w, h] = shrink(w, h, maxEdge, Math.max(w, h));
  return shrink(w, h, shortEdge, Math.min(w, h), Math.floor);
}",
};

const LONG_EDGE: Helper = Helper {
    python: "\
def limit_long_edge(w, h, max_edge):
    return shrink(w, h, max_edge, max(w, h))",
    javascript: "const limitLongEdge = (w, h, maxEdge) => shrink(w, h, maxEdge, Math.max(w, h));",
};

const SHORT_EDGE: Helper = Helper {
    python: "\
def limit_short_edge(w, h, max_edge):
    return shrink(w, h, max_edge, min(w, h))",
    javascript: "const limitShortEdge = (w, h, maxEdge) => shrink(w, h, maxEdge, Math.min(w, h));",
};

const AREA: Helper = Helper {
    python: "\
def limit_area(w, h, max_pixels):
    return shrink(w, h, math.sqrt(max_pixels), math.sqrt(w * h))",
    javascript: "\
const limitArea = (w, h, maxPixels) => shrink(w, h, Math.sqrt(maxPixels), Math.sqrt(w * h));",
};

pub fn get_source(rule: Resize, language: Language) -> RuleSource {
    let (function_name, helpers, arguments): (_, &[Helper], _) = match rule {
        Resize::Claude { max_edge, max_tokens } => {
            ("resize_for_claude", &[PRELUDE, CLAUDE], vec![max_edge, max_tokens])
        }
        Resize::Smart { factor, min_pixels, max_pixels } => {
            ("smart_resize", &[PRELUDE, SMART], vec![factor, min_pixels, max_pixels])
        }
        Resize::OpenAiPatch { max_edge, max_patches: Some(max_patches) } => {
            ("resize_to_patches", &[PRELUDE, SHRINK, OPENAI_PATCH], vec![max_edge, max_patches])
        }
        Resize::OpenAiTile { max_edge, short_edge } => {
            ("resize_to_tiles", &[PRELUDE, SHRINK, OPENAI_TILE], vec![max_edge, short_edge])
        }
        Resize::OpenAiPatch { max_edge, max_patches: None } | Resize::LongEdge(max_edge) => {
            ("limit_long_edge", &[PRELUDE, SHRINK, LONG_EDGE], vec![max_edge])
        }
        Resize::ShortEdge(max_edge) => {
            ("limit_short_edge", &[PRELUDE, SHRINK, SHORT_EDGE], vec![max_edge])
        }
        Resize::Area(max_pixels) => ("limit_area", &[PRELUDE, SHRINK, AREA], vec![max_pixels]),
    };
    let select_language = |helper: &Helper| match language {
        Language::Python => helper.python,
        Language::JavaScript => helper.javascript,
    };
    RuleSource {
        helpers: helpers.iter().map(select_language).collect(),
        function_name,
        arguments: arguments.iter().map(u32::to_string).collect::<Vec<_>>().join(", "),
    }
}

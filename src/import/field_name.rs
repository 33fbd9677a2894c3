//! Splits a field's path into words, and classifies them.

use std::{collections::HashMap, sync::LazyLock};

/// A class of words in field names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Prediction,
    Truth,
    Executed,
    Pixel,
    Normalized,
    Grid1000,
    Point,
    Box,
    Size,
    Image,
    Screen,
    After,
    Response,
    Raw,
    Action,
    Answer,
    Instruction,
    Task,
    Model,
    Episode,
    Sample,
    Id,
    /// A counter or a time.
    Ordinal,
    /// A word that adds nothing to a role, such as `path`.
    Filler,
    /// A word that rules out every role, such as `error` or `history`.
    Unrelated,
    Axis,
}

const VOCABULARY: &[(Term, &str)] = &[
    (
        Term::Prediction,
        "pred preds predict predicted prediction predictions guess guessed stated parsed \
         extracted estimate estimated final",
    ),
    (
        Term::Truth,
        "gt ground truth true target label gold golden expected reference ref correct solution \
         annotation annotated oracle",
    ),
    (Term::Executed, "executed exec dispatched performed"),
    (Term::Pixel, "px pixel pixels abs absolute"),
    (Term::Normalized, "norm normalized normalised rel relative frac fraction"),
    (Term::Grid1000, "1000 1k"),
    (
        Term::Point,
        "point points pt coord coords coordinate coordinates click tap touch position pos \
         location loc xy center centre",
    ),
    (
        Term::Box,
        "box boxes bbox bboxes bounding bounds rect rectangle region xyxy xywh ltrb yxyx cxcywh",
    ),
    (Term::Size, "size resolution dims dimensions wh viewport"),
    (Term::Image, "image images img screenshot picture frame"),
    (Term::Screen, "screen display"),
    (Term::After, "after next post"),
    (
        Term::Response,
        "reply response responses resp output outputs completion generation generated llm vlm \
         assistant",
    ),
    (Term::Raw, "raw"),
    (Term::Action, "action"),
    (Term::Answer, "answer ans"),
    (Term::Instruction, "instruction prompt query question description command intent expression"),
    (Term::Task, "task goal"),
    (Term::Model, "model"),
    (Term::Episode, "episode trajectory traj"),
    (Term::Sample, "sample example item case"),
    (Term::Ordinal, "step index idx turn seed time timestamp ts ms duration elapsed"),
    (Term::Id, "id uid uuid key"),
    (Term::Filler, "path file filename name text url before original orig"),
    (
        Term::Unrelated,
        "error err offset delta diff distance dist history previous prev crop cropped resized \
         scale scroll range thought thinking reasoning system template vis visualization overlay \
         tokens usage window padding margin yx",
    ),
    (
        Term::Axis,
        "x y x0 y0 x1 y1 x2 y2 xmin ymin xmax ymax left top right bottom w h width height",
    ),
];
/// A longer token is not split into words.
const MAX_COMPOUND_LENGTH: usize = 40;

fn find_term(word: &str) -> Option<Term> {
    static TERMS_BY_WORD: LazyLock<HashMap<&str, Term>> = LazyLock::new(|| {
        let entries =
            VOCABULARY.iter().flat_map(|(term, words)| words.split(' ').map(|word| (word, *term)));
        entries.collect()
    });
    TERMS_BY_WORD.get(word).copied()
}

/// The known words that make up all of `token`, such as `pred` and `x` for `predx`.
fn split_compound(token: &str) -> Option<Vec<&str>> {
    if token.len() > MAX_COMPOUND_LENGTH || !token.is_ascii() {
        return None;
    }
    // Entry `end` holds the words of `token[..end]`.
    let mut prefixes = vec![Some(Vec::new())];
    for end in 1..=token.len() {
        let words = (0..end).find_map(|start| {
            let prefix: &Vec<&str> = prefixes[start].as_ref()?;
            find_term(&token[start..end])?;
            Some([prefix.as_slice(), &[&token[start..end]]].concat())
        });
        prefixes.push(words);
    }
    prefixes.pop()?
}

/// The words of a path. Field names are in lower case, so `predX` is split by the vocabulary.
#[derive(Clone, Debug)]
pub struct FieldName {
    words: Vec<(String, Option<Term>)>,
}

impl FieldName {
    pub fn parse(path: &str) -> Self {
        // An extremum belongs to its axis: `x_min` is `xmin`.
        let path = ["x_min", "x_max", "y_min", "y_max"]
            .iter()
            .fold(path.to_owned(), |path, name| path.replace(name, &name.replace('_', "")));
        let tokens = path.split(|character: char| !character.is_alphanumeric());
        let words = tokens.flat_map(|token| split_compound(token).unwrap_or_else(|| vec![token]));
        Self { words: words.map(|word| (word.to_owned(), find_term(word))).collect() }
    }

    pub fn has(&self, term: Term) -> bool {
        self.words.iter().any(|(_, actual)| *actual == Some(term))
    }

    pub fn count(&self, term: Term) -> usize {
        self.words.iter().filter(|(_, actual)| *actual == Some(term)).count()
    }

    pub fn has_any(&self, terms: &[Term]) -> bool {
        terms.iter().any(|term| self.has(*term))
    }

    /// Whether every word is one of `terms`, or a filler.
    pub fn has_only(&self, terms: &[Term]) -> bool {
        let is_allowed = |term: Term| term == Term::Filler || terms.contains(&term);
        self.words.iter().all(|(_, term)| term.is_some_and(is_allowed))
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|(actual, _)| actual == word)
    }

    /// The last word that names an axis, and the other words joined: `x` and `pred` for `pred_x`.
    pub fn split_axis(&self) -> Option<(&str, String)> {
        let axis_index = self.words.iter().rposition(|(_, term)| *term == Some(Term::Axis))?;
        let others = self.words.iter().enumerate().filter(|(index, _)| *index != axis_index);
        let stem: Vec<_> = others.map(|(_, (word, _))| word.as_str()).collect();
        Some((&self.words[axis_index].0, stem.join("_")))
    }

    /// Whether it names the model's output.
    pub fn is_prediction(&self) -> bool {
        !self.has(Term::Truth) && self.has_any(&[Term::Prediction, Term::Model, Term::Response])
            || self.has(Term::Prediction)
    }

    /// Whether it names the ground truth. `pred_target` does not.
    pub fn is_truth(&self) -> bool {
        self.has(Term::Truth) && !self.has(Term::Prediction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compound_name_is_split_into_its_axis_and_stem() {
        assert_eq!(FieldName::parse("gtbboxx1").split_axis(), Some(("x1", "gt_bbox".into())));
    }

    #[test]
    fn word_that_only_contains_a_term_is_unknown() {
        assert!(!FieldName::parse("length").has(Term::Truth));
    }
}

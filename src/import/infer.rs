//! Infers which field fills which role, from the names and the values of the sampled rows.

use std::cmp::Reverse;

use super::{
    BoxFormat,
    candidates::{self, Candidate, Shape},
    columns,
    field_name::{FieldName, Term},
    fields::{self, Field},
    json::RawJson,
};
use crate::{
    action::ActionFormat,
    model::{Ambiguity, FieldMapping, FieldRole, SourceFormat, UnusedField},
};

const ACTION_ROLES: [FieldRole; 3] = [FieldRole::Response, FieldRole::Point, FieldRole::Executed];
const TARGET_ROLES: [FieldRole; 2] = [FieldRole::Box, FieldRole::Truth];
/// The native keys of an action and of a target that no role stands for.
const OTHER_ACTION_KEYS: &[&str] = &["gesture", "executed_normalized"];
const OTHER_TARGET_KEYS: &[&str] = &["boxes", "normalized_box", "polygon"];

/// The verdict and the target type of an evaluation script, which are read without a role.
const BENCHMARK_KEYS: &[&str] = &["correctness", "correct", "is_correct", "gt_type", "box_type"];

/// The share of a field's values that must parse as pointer actions for it to be a response, and
/// the same if its name has a word such as `pred` or `action`.
const MIN_POINT_PERCENT: usize = 50;
const MIN_NAMED_POINT_PERCENT: usize = 10;

/// How strongly a name claims a role. Equal ranks are decided by the values, or are ambiguous.
type Rank = u8;
const NATIVE_RANK: Rank = 9;

/// The roles of a table's fields.
#[derive(Clone, Default)]
pub struct Inference {
    pub mapping: FieldMapping,
    /// Fields that fill a role in the rows that lack the mapped ones.
    pub fallbacks: Vec<(FieldRole, Vec<String>)>,
    pub ambiguities: Vec<Ambiguity>,
    pub unused_fields: Vec<UnusedField>,
    pub has_action: bool,
    pub has_target: bool,
    /// Whether a sampled response has a point.
    pub has_response_points: bool,
    /// The space that the name of the predicted point states, in the space notation.
    pub named_space: Option<&'static str>,
}

struct Inferrer<'a> {
    fields: &'a [Field<'a>],
    /// The candidates that fill no role yet.
    candidates: Vec<Candidate>,
    /// The paths that hold coordinates or actions.
    coordinate_paths: Vec<String>,
    /// Whether the rows are JSON with a native key, whose meaning other keys do not change.
    is_native: bool,
    chosen: Vec<(FieldRole, Candidate)>,
    inference: Inference,
}

/// Fills the roles that `explicit` does not name. `format` is the one that the keys suggest.
pub fn infer_roles(
    fields: &[Field],
    explicit: &FieldMapping,
    format: SourceFormat,
    action_format: Option<&'static ActionFormat>,
) -> Inference {
    let all_fields: Vec<_> = fields.iter().collect();
    let mut candidates = candidates::find_coordinates(&all_fields);
    candidates.extend(fields.iter().filter_map(|field| find_response(field, action_format)));
    // An `output` that is no action, and holds a point, is a group of fields.
    let point_paths: Vec<_> = (candidates.iter())
        .filter(|candidate| candidate.shape == Shape::Point && candidate.value_count() > 0)
        .map(|candidate| candidate.paths[0].clone())
        .collect();
    candidates.retain(|candidate| {
        let holds = |path: &String| {
            *path != candidate.paths[0] && fields::is_within(path, &candidate.paths[0])
        };
        candidate.value_count() > 0 || !point_paths.iter().any(holds)
    });
    let coordinate_paths = (candidates.iter())
        .filter(|candidate| candidate.shape != Shape::Size && candidate.value_count() > 0)
        .flat_map(|candidate| candidate.paths.clone())
        .collect();
    candidates.retain(|candidate| !candidate.name.has(Term::Unrelated));
    let mut inferrer = Inferrer {
        fields,
        candidates,
        coordinate_paths,
        is_native: format == SourceFormat::NativeTrace,
        chosen: Vec::new(),
        inference: Inference::default(),
    };
    for (role, paths) in explicit.iter() {
        inferrer.assign(role, paths.to_vec());
    }
    inferrer.infer_images();
    inferrer.infer_size();
    inferrer.infer_targets();
    inferrer.infer_response();
    if format == SourceFormat::ScreenSpot {
        inferrer.infer_benchmark_prediction();
    }
    inferrer.infer_points();
    inferrer.infer_labels();
    inferrer.finish()
}

/// The field as a model response, if its name or its values suggest one.
fn find_response(field: &Field, format: Option<&'static ActionFormat>) -> Option<Candidate> {
    let name = &field.name;
    let is_named = field.documented_key == Some("reply")
        || name.has_any(&[Term::Response, Term::Raw])
            && name.has_only(&[Term::Response, Term::Raw, Term::Model]);
    let is_input = name.has_any(&[Term::Instruction, Term::Task, Term::Image, Term::Size])
        && !name.has_any(&[Term::Response, Term::Prediction, Term::Action])
        || columns::is_native_key(&field.path) && field.path != "reply";
    let is_number_list = field.is_mostly(|value| value.to_numbers().is_some());
    let is_predicted_box = name.is_prediction() && field.has_number_lists(4);
    if is_input || is_number_list && !is_named && !is_predicted_box {
        return None;
    }
    let candidate = Candidate::new(field, Shape::Response, field.parse_action_points(format));
    let has_role_word = name.is_prediction() || name.has_any(&[Term::Truth, Term::Action]);
    // An object that merely holds coordinates is a group of fields.
    let is_container = !has_role_word && field.is_mostly(|value| value.0.starts_with(['{', '[']));
    let min_percent = if has_role_word { MIN_NAMED_POINT_PERCENT } else { MIN_POINT_PERCENT };
    let min_count = (field.present_values().count() * min_percent).div_ceil(100);
    (is_named || !is_container && candidate.value_count() >= min_count.max(1)).then_some(candidate)
}

fn is_string(value: RawJson) -> bool {
    value.0.starts_with('"')
}

fn is_scalar(value: RawJson) -> bool {
    !value.0.starts_with(['{', '['])
}

impl<'a> Inferrer<'a> {
    fn find_field(&self, path: &str) -> Option<&'a Field<'a>> {
        self.fields.iter().find(|field| field.path == path)
    }

    fn is_decided(&self, role: FieldRole) -> bool {
        self.inference.mapping.get(role).is_some()
    }

    fn list_used_paths(&self) -> impl Iterator<Item = &String> {
        let fallbacks = self.inference.fallbacks.iter().flat_map(|(_, paths)| paths);
        self.inference.mapping.iter().flat_map(|(_, paths)| paths).chain(fallbacks)
    }

    fn is_used(&self, field: &Field) -> bool {
        self.list_used_paths().any(|path| field.is_within(path))
    }

    fn get_chosen(&self, role: FieldRole) -> Option<&Candidate> {
        self.chosen.iter().find(|(actual, _)| *actual == role).map(|(_, candidate)| candidate)
    }

    fn assign(&mut self, role: FieldRole, paths: Vec<String>) {
        let matches = self.candidates.iter().filter(|candidate| candidate.paths == paths);
        let is_response = role == FieldRole::Response;
        let best =
            matches.max_by_key(|candidate| (candidate.shape == Shape::Response) == is_response);
        self.chosen.extend(best.map(|candidate| (role, candidate.clone())));
        self.remove_candidates(&paths);
        self.inference.mapping.set(role, paths);
    }

    /// Removes the candidates that are at `paths`, inside them or around them.
    fn remove_candidates(&mut self, paths: &[String]) {
        self.candidates.retain(|candidate| {
            let is_related = |own: &String| {
                paths
                    .iter()
                    .any(|path| fields::is_within(own, path) || fields::is_within(path, own))
            };
            !candidate.paths.iter().any(is_related)
        });
    }

    /// Gives `role` to the field that has the name of its native key, if `is_valid` accepts it.
    fn assign_native(&mut self, role: FieldRole, is_valid: impl Fn(&Field) -> bool) {
        let field = self.find_field(role.name());
        if !self.is_decided(role)
            && field.is_some_and(|field| !self.is_used(field) && is_valid(field))
        {
            self.assign(role, vec![role.name().into()]);
        }
    }

    fn has_any(&self, roles: &[FieldRole], other_keys: &[&str]) -> bool {
        roles.iter().any(|role| self.inference.mapping.is_filled(*role))
            || other_keys.iter().any(|key| self.find_field(key).is_some())
    }

    /// Gives `role` to the candidate with the highest rank.
    fn choose(&mut self, role: FieldRole, get_rank: impl Fn(&Candidate) -> Option<Rank>) {
        if self.is_decided(role) {
            return;
        }
        let mut ranked: Vec<_> = (self.candidates.iter())
            .filter_map(|candidate| Some((get_rank(candidate)?, candidate.clone())))
            .collect();
        ranked.sort_by_key(|(rank, candidate)| (candidate.value_count() == 0, Reverse(*rank)));
        let Some(((best_rank, best), others)) = ranked.split_first() else { return };
        let rivals: Vec<_> = (others.iter())
            .filter(|(rank, other)| rank == best_rank && !best.agrees_with(other))
            .map(|(_, other)| other.paths.clone())
            .collect();
        if !rivals.is_empty() {
            let candidates = [vec![best.paths.clone()], rivals].concat();
            self.inference.ambiguities.push(Ambiguity { role, candidates });
        }
        self.assign(role, best.paths.clone());
        for (_, other) in others {
            // Rows that spell a documented column in two ways never have both.
            if other.documented_key.is_some() && !self.share_a_row(&best.paths, &other.paths) {
                self.remove_candidates(&other.paths);
                self.inference.fallbacks.push((role, other.paths.clone()));
            }
        }
    }

    fn share_a_row(&self, left: &[String], right: &[String]) -> bool {
        let fields = self.find_field(&left[0]).zip(self.find_field(&right[0]));
        fields.is_none_or(|(left, right)| {
            left.is_empty()
                || right.is_empty()
                || left.values.iter().zip(&right.values).any(|(a, b)| a.is_some() && b.is_some())
        })
    }

    /// Gives `role` to the first unused field with the highest rank.
    fn choose_field(&mut self, role: FieldRole, get_rank: impl Fn(&Field) -> Option<Rank>) {
        if self.is_decided(role) {
            return;
        }
        let unused = self.fields.iter().filter(|field| !self.is_used(field));
        let mut ranked: Vec<_> =
            unused.filter_map(|field| Some((get_rank(field)?, field))).collect();
        ranked.sort_by_key(|(rank, field)| (field.is_empty(), Reverse(*rank)));
        let Some(((best_rank, best), others)) = ranked.split_first() else { return };
        let paths = vec![best.path.clone()];
        for (rank, other) in others {
            let other_paths = vec![other.path.clone()];
            if other.documented_key.is_some() && !self.share_a_row(&paths, &other_paths) {
                self.inference.fallbacks.push((role, other_paths));
            } else if role == FieldRole::Image
                && rank == best_rank
                && best.documented_key.is_none()
                && best.values != other.values
            {
                let candidates = vec![paths.clone(), other_paths];
                self.inference.ambiguities.push(Ambiguity { role, candidates });
            }
        }
        self.assign(role, paths);
    }

    fn infer_images(&mut self) {
        let has_images = |field: &Field| field.is_mostly(fields::is_image_reference);
        self.choose_field(FieldRole::ImageAfter, |field| match field.documented_key {
            Some("image_after") => Some(NATIVE_RANK),
            _ => (field.name.has(Term::After) && has_images(field)).then_some(1),
        });
        let is_native = self.is_native;
        self.choose_field(FieldRole::Image, |field| {
            let name = &field.name;
            let is_documented = field.documented_key == Some("image");
            let is_derived =
                name.has_any(&[Term::Unrelated, Term::After, Term::Truth]) || name.is_prediction();
            if field.path == "image" && (is_native || field.is_mostly(is_string)) {
                Some(NATIVE_RANK)
            } else if has_images(field) && !is_derived {
                Some(2 + Rank::from(name.has(Term::Image)) + 2 * Rank::from(is_documented))
            } else {
                (is_documented && (field.is_empty() || field.is_mostly(is_string))).then_some(1)
            }
        });
    }

    fn infer_size(&mut self) {
        let is_native = self.is_native;
        self.assign_native(FieldRole::Size, |field| is_native || field.has_number_lists(2));
        self.choose(FieldRole::Size, |candidate| {
            let name = &candidate.name;
            let is_plain = name.has_only(&[Term::Size, Term::Axis]);
            match candidate.shape {
                Shape::Size if name.has(Term::Box) || name.is_prediction() => None,
                Shape::Size if name.has(Term::Image) => Some(4),
                Shape::Size if name.has(Term::Screen) => Some(2),
                Shape::Size if name.has_word("w") => is_plain.then_some(1),
                Shape::Size => is_plain.then_some(3),
                _ => None,
            }
        });
        // The screenshot's own header settles a size.
        self.inference.ambiguities.retain(|ambiguity| ambiguity.role != FieldRole::Size);
    }

    fn infer_targets(&mut self) {
        let is_native = self.is_native;
        self.assign_native(FieldRole::Box, |field| is_native || !field.has_number_lists(2));
        self.assign_native(FieldRole::Truth, |field| is_native || field.has_number_lists(2));
        let has_native_target = self.has_any(&TARGET_ROLES, OTHER_TARGET_KEYS);
        if is_native && has_native_target {
            return;
        }
        let has_native_action = is_native && self.has_native_action();
        let rank_unit = |candidate: &Candidate| match candidate {
            _ if candidate.name.has(Term::Pixel) => 2,
            _ if candidate.is_normalized() => 0,
            _ => 1,
        };
        self.choose(FieldRole::Box, |candidate| {
            let name = &candidate.name;
            let is_box = candidate.shape == Shape::Box
                && !name.is_prediction()
                && !OTHER_TARGET_KEYS.iter().any(|key| candidate.is_named(key));
            let name_rank = match candidate {
                _ if name.is_truth() => 2,
                _ if candidate.documented_key.is_some_and(|key| key != "reply") => 1,
                _ if name.has(Term::Box) && !has_native_action => 0,
                _ => return None,
            };
            let has_format = candidates::find_named_box_format(&candidate.paths).is_some();
            is_box.then_some(6 * name_rank + 2 * rank_unit(candidate) + Rank::from(has_format))
        });
        self.choose(FieldRole::Truth, |candidate| match candidate.shape {
            Shape::Point if candidate.name.is_truth() || candidate.is_named("bbox") => {
                Some(1 + rank_unit(candidate))
            }
            Shape::Response if candidate.name.is_truth() => Some(0),
            _ => None,
        });
        // A box takes precedence over any point.
        if self.inference.mapping.is_filled(FieldRole::Box) {
            self.inference.ambiguities.retain(|ambiguity| ambiguity.role != FieldRole::Truth);
        }
    }

    fn infer_response(&mut self) {
        self.assign_native(FieldRole::Response, |_| true);
        let has_native_action = ["point", "executed", "gesture"].iter().any(|key| {
            self.find_field(key).is_some_and(|field| field.values.iter().all(Option::is_some))
        });
        if self.is_native && has_native_action && !self.has_suspect_point() {
            return;
        }
        let point_paths: Vec<_> = (self.candidates.iter())
            .filter(|candidate| candidate.shape == Shape::Point)
            .map(|candidate| candidate.paths.clone())
            .collect();
        let has_predicted_point = (self.candidates.iter())
            .any(|candidate| candidate.shape == Shape::Point && candidate.name.is_prediction());
        self.choose(FieldRole::Response, |candidate| {
            let name = &candidate.name;
            let is_bare = point_paths.contains(&candidate.paths);
            match candidate {
                _ if candidate.paths.len() == 4 && name.is_prediction() => {
                    let format = candidates::find_named_box_format(&candidate.paths);
                    (format == Some(BoxFormat::Xyxy) && !has_predicted_point).then_some(2)
                }
                _ if candidate.shape != Shape::Response || name.is_truth() => None,
                // A response's four numbers are two corners.
                _ if candidates::find_named_box_format(&candidate.paths)
                    .is_some_and(|format| format != BoxFormat::Xyxy) =>
                {
                    None
                }
                _ if name.has(Term::Executed) => None,
                _ if name.has(Term::Box) => (!has_predicted_point).then_some(2),
                _ if name.has(Term::Response) => {
                    Some(6 + Rank::from(name.has(Term::Raw)) + Rank::from(!is_bare))
                }
                _ if name.is_prediction() || name.has(Term::Raw) => Some(4 + Rank::from(!is_bare)),
                _ if name.has(Term::Answer) => (!has_predicted_point).then_some(1),
                _ if name.has(Term::Action) => {
                    (!has_predicted_point || candidate.value_count() == 0).then_some(3)
                }
                _ => (!has_predicted_point).then_some(0),
            }
        });
    }

    /// Whether `point` behaves as the ground truth: always in the box, unlike a named prediction.
    fn has_suspect_point(&self) -> bool {
        let point = self.candidates.iter().find(|candidate| candidate.is_named("point"));
        point.zip(self.get_chosen(FieldRole::Box)).is_some_and(|(point, boxes)| {
            point.is_always_inside(boxes)
                && self.candidates.iter().any(|other| {
                    other.name.is_prediction()
                        && matches!(other.shape, Shape::Point | Shape::Response)
                        && other.overlaps(point)
                        && !other.is_always_inside(boxes)
                })
                && !self.is_decided_natively(FieldRole::Response)
        })
    }

    fn has_native_action(&self) -> bool {
        ["reply", "point", "executed", "gesture"].iter().any(|key| self.find_field(key).is_some())
    }

    fn is_decided_natively(&self, role: FieldRole) -> bool {
        self.inference.mapping.get(role).is_some_and(|paths| paths == [role.name()])
    }

    /// ScreenSpot defines `pred` as pixels.
    fn infer_benchmark_prediction(&mut self) {
        let is_pixels = |candidate: &Candidate| {
            candidate.is_named("pred")
                && candidate.shape == Shape::Point
                && !candidate.is_fractional()
        };
        let has_response =
            self.get_chosen(FieldRole::Response).is_some_and(|response| response.value_count() > 0);
        let role = if has_response { FieldRole::Executed } else { FieldRole::Point };
        if !self.is_decided(role) && self.candidates.iter().any(is_pixels) {
            self.assign(role, vec!["pred".into()]);
        }
        if !has_response && self.get_chosen(FieldRole::Point).is_some_and(is_pixels) {
            self.inference.named_space = Some("pixels");
        }
    }

    fn infer_points(&mut self) {
        let is_native = self.is_native;
        self.assign_native(FieldRole::Executed, |field| {
            is_native || field.is_empty() || field.is_mostly(|value| value.to_numbers().is_some())
        });
        let has_foreign_response = self.inference.mapping.is_filled(FieldRole::Response)
            && !self.is_decided_natively(FieldRole::Response);
        if is_native && !has_foreign_response && !self.has_suspect_point() {
            self.assign_native(FieldRole::Point, |_| true);
            if self.has_any(&ACTION_ROLES, OTHER_ACTION_KEYS) {
                return;
            }
        }
        let is_point = |candidate: &Candidate| candidate.shape == Shape::Point;
        self.choose(FieldRole::Executed, |candidate| {
            (is_point(candidate)
                && candidate.name.has(Term::Executed)
                && !candidate.is_normalized())
            .then_some(0)
        });
        let response = self.get_chosen(FieldRole::Response).cloned();
        match response.filter(|response| response.value_count() > 0) {
            Some(response) => self.infer_points_beside(&response),
            None => self.infer_prediction(),
        }
        self.infer_unmarked_truth();
        if !self.has_any(&ACTION_ROLES, OTHER_ACTION_KEYS) {
            // The reader reports the invalid values of a documented column.
            self.choose_field(FieldRole::Point, |field| {
                (field.documented_key == Some("point")).then_some(0)
            });
        }
    }

    /// A point beside a `response` that has one is a copy of it, or its conversion to pixels.
    fn infer_points_beside(&mut self, response: &Candidate) {
        let is_output = |candidate: &Candidate| {
            candidate.shape == Shape::Point
                && !candidate.name.is_truth()
                && (candidate.name.is_prediction() || candidate.name.has(Term::Pixel))
        };
        let is_bare =
            self.find_field(&response.paths[0]).is_some_and(|field| field.has_number_lists(2));
        self.choose(FieldRole::Executed, |candidate| {
            let is_pixel = candidate.name.has(Term::Pixel);
            let is_converted = is_pixel || !is_bare && !candidate.agrees_with(response);
            (is_output(candidate) && is_converted && !candidate.is_normalized())
                .then_some(Rank::from(is_pixel))
        });
        self.choose(FieldRole::Point, |candidate| {
            let is_point = is_output(candidate)
                || candidate.shape == Shape::Point && is_unmarked_point(candidate);
            (is_point && candidate.agrees_with(response))
                .then_some(Rank::from(candidate.name.is_prediction()))
        });
        let rival = self.candidates.iter().find(|candidate| {
            is_bare
                && is_output(candidate)
                && !candidate.is_normalized()
                && !candidate.agrees_with(response)
        });
        if let Some(rival) = rival {
            let candidates = vec![response.paths.clone(), rival.paths.clone()];
            self.inference.ambiguities.push(Ambiguity { role: FieldRole::Point, candidates });
        }
    }

    fn infer_prediction(&mut self) {
        let has_target = self.has_any(&TARGET_ROLES, OTHER_TARGET_KEYS);
        let boxes = self.get_chosen(FieldRole::Box).cloned();
        let is_native = self.is_native;
        self.choose(FieldRole::Point, |candidate| {
            let name = &candidate.name;
            let is_in_boxes = boxes.as_ref().is_some_and(|boxes| candidate.is_always_inside(boxes));
            match candidate {
                _ if candidate.shape != Shape::Point || name.is_truth() => None,
                _ if name.is_prediction() && name.has(Term::Pixel) => Some(6),
                _ if name.is_prediction() && candidate.is_normalized() => Some(4),
                _ if name.is_prediction() => Some(5),
                _ if candidate.documented_key.is_some() && is_unmarked_point(candidate) => Some(3),
                // A dataset may give a point of each box.
                _ if is_in_boxes => None,
                _ if is_unmarked_point(candidate) => {
                    Some(1 + Rank::from(!candidate.is_normalized()))
                }
                _ => (has_target && (!is_native || candidate.paths.len() == 2)).then_some(0),
            }
        });
        let Some(point) = self.get_chosen(FieldRole::Point) else { return };
        self.inference.named_space = match &point.name {
            name if name.has(Term::Grid1000) => Some("grid:1000"),
            name if name.has(Term::Normalized) && point.is_fractional() => Some("grid:1"),
            name if name.has(Term::Pixel) && !name.has(Term::Model) => Some("pixels"),
            _ => self.inference.named_space,
        };
    }

    /// Decides about a `point` or an `answer` that lost the prediction's role to another field.
    fn infer_unmarked_truth(&mut self) {
        let predictions: Vec<_> = [FieldRole::Point, FieldRole::Response]
            .iter()
            .filter_map(|role| self.get_chosen(*role).cloned())
            .filter(|prediction| prediction.value_count() > 0)
            .collect();
        let Some(prediction) = predictions.first() else { return };
        let is_rival = |candidate: &Candidate| {
            let is_answer = candidate.name.has_only(&[Term::Answer, Term::Point, Term::Box])
                && candidate.name.has(Term::Answer);
            (is_answer || candidate.shape == Shape::Point && is_unmarked_point(candidate))
                && candidate.overlaps(prediction)
                && (candidate.shape == Shape::Box || !candidate.agrees_with(prediction))
        };
        let Some(rival) = self.candidates.iter().find(|candidate| is_rival(candidate)).cloned()
        else {
            return;
        };
        let role = if rival.shape == Shape::Box { FieldRole::Box } else { FieldRole::Truth };
        if self.is_decided(role) {
            return;
        }
        match self.get_chosen(FieldRole::Box) {
            Some(boxes) if rival.is_always_inside(boxes) => self.assign(role, rival.paths),
            Some(_) => {}
            None if rival.name.has(Term::Answer) => self.assign(role, rival.paths),
            // The response confirms which point is the prediction.
            None if predictions.get(1).is_some_and(|response| response.agrees_with(prediction)) => {
            }
            None if prediction.shape == Shape::Point || prediction.name.has(Term::Prediction) => {
                let candidates = vec![prediction.paths.clone(), rival.paths];
                self.inference.ambiguities.push(Ambiguity { role: FieldRole::Point, candidates });
            }
            None => {}
        }
    }

    fn infer_labels(&mut self) {
        let is_sentence = |value: RawJson| is_string(value) && value.0.contains(' ');
        let has_foreign_field =
            self.inference.mapping.iter().any(|(role, paths)| paths != [role.name()]);
        for role in [FieldRole::Instruction, FieldRole::Id, FieldRole::Episode] {
            self.assign_native(role, |_| true);
        }
        self.assign_native(FieldRole::Model, |field| !field.is_mostly(|value| !is_scalar(value)));
        self.choose_field(FieldRole::Model, |field| {
            let is_model = field.path == "model.name" || field.path == "model.id";
            (is_model || has_foreign_field && field.documented_key == Some("model"))
                .then_some(Rank::from(field.name.has(Term::Filler)))
                .filter(|_| field.is_mostly(is_scalar))
        });
        if self.is_native && !has_foreign_field {
            return;
        }
        self.choose_field(FieldRole::Instruction, |field| {
            let name = &field.name;
            match field {
                _ if field.documented_key == Some("instruction") => Some(3),
                _ if name.has_any(&[Term::Id, Term::Unrelated]) || !field.is_mostly(is_string) => {
                    None
                }
                _ if field.path == "prompt_to_evaluate" => Some(4),
                _ if name.has(Term::Instruction) && field.is_mostly(is_sentence) => Some(2),
                _ => (["task", "goal", "target"].contains(&&*field.path)
                    && field.is_mostly(is_sentence))
                .then_some(1),
            }
        });
        let is_id_of = |name: &FieldName, term: Term| {
            name.has(term) && name.has(Term::Id) && name.has_only(&[term, Term::Id])
        };
        self.choose_field(FieldRole::Episode, |field| {
            (is_id_of(&field.name, Term::Episode) && field.is_mostly(is_scalar)).then_some(0)
        });
        self.choose_field(FieldRole::Id, |field| match field.documented_key {
            Some("id") => Some(2),
            _ if !field.is_mostly(is_scalar) => None,
            _ if is_id_of(&field.name, Term::Sample) || field.path == "uuid" => Some(1),
            _ if field.path == fields::ROW_KEY => Some(0),
            _ => is_id_of(&field.name, Term::Instruction).then_some(0),
        });
    }

    fn finish(mut self) -> Inference {
        // Unknown keys never make a native trace unreadable: they stay unused.
        if self.is_native && self.has_native_action() {
            let is_optional = |ambiguity: &mut Ambiguity| !ACTION_ROLES.contains(&ambiguity.role);
            for ambiguity in self.inference.ambiguities.extract_if(.., is_optional) {
                self.inference.mapping.remove(ambiguity.role);
            }
        }
        let is_unused = |field: &&Field| {
            let is_parent =
                |other: &Field| other.path != field.path && other.is_within(&field.path);
            let top_level_name = field.path.split('.').next().unwrap_or_default();
            let is_passed_through = columns::is_native_key(top_level_name)
                && top_level_name.parse::<FieldRole>().is_err()
                || BENCHMARK_KEYS.contains(&top_level_name)
                || field.documented_key.is_some_and(columns::is_passed_through);
            !field.is_empty()
                && !is_passed_through
                && !self.is_used(field)
                && !self.fields.iter().any(is_parent)
        };
        let unused_fields = self.fields.iter().filter(is_unused).map(|field| UnusedField {
            path: field.path.clone(),
            has_coordinates: self.coordinate_paths.contains(&field.path),
        });
        self.inference.unused_fields = unused_fields.collect();
        self.inference.has_action = self.has_any(&ACTION_ROLES, OTHER_ACTION_KEYS);
        self.inference.has_target = self.has_any(&TARGET_ROLES, OTHER_TARGET_KEYS);
        self.inference.has_response_points =
            self.get_chosen(FieldRole::Response).is_some_and(|response| response.value_count() > 0);
        self.inference
    }
}

/// Whether its name says that it is a point, but not whose.
fn is_unmarked_point(candidate: &Candidate) -> bool {
    let name = &candidate.name;
    !name.is_prediction()
        && !name.is_truth()
        && (name.has_any(&[Term::Point, Term::Action])
            || name.has_only(&[Term::Axis, Term::Pixel, Term::Normalized]))
}

//! The diagnosis of each group, with its evidence and its fix.

use std::io;

use serde_json::{Value, json};

use super::{ReportContext, encode_jpeg};
use crate::{
    analysis::{Diagnosis, ScoredRun},
    export::{Fix, content::diagnose_selection},
    overlay::{CropStrip, StripPlan},
    support::ImageSource,
};

/// Maximum number of diagnoses that show their evidence as crops.
const MAX_ILLUSTRATED_GROUP_COUNT: usize = 6;

pub fn build_diagnoses(context: &ReportContext) -> io::Result<Value> {
    let scored_run = context.scored_run;
    let mut cards = Vec::new();
    for diagnosis in diagnose_selection(scored_run, &context.selection.counted_steps) {
        let mut card = build_card(scored_run, &diagnosis);
        context.redactor.redact_json(&mut card);
        if cards.len() < MAX_ILLUSTRATED_GROUP_COUNT {
            card["strips"] = build_strips(scored_run, &diagnosis)?.into();
        }
        cards.push(card);
    }
    Ok(cards.into())
}

fn build_card(scored_run: &ScoredRun, diagnosis: &Diagnosis) -> Value {
    json!({
        "group": scored_run.run.groups[diagnosis.group].label(),
        "verdict": diagnosis.verdict.label(),
        "summary": diagnosis.summary(),
        "findings": diagnosis.other_findings().collect::<Vec<_>>(),
        "fix": Fix::for_diagnosis(scored_run, diagnosis)
            .map(|fix| json!({"instruction": fix.instruction, "code": fix.snippets()[0].text})),
    })
}

/// For each leading space, its label and its crops as base64 JPEGs.
fn build_strips(scored_run: &ScoredRun, diagnosis: &Diagnosis) -> io::Result<Vec<Value>> {
    let Some(plan) = StripPlan::new(scored_run, diagnosis) else { return Ok(Vec::new()) };
    let build_strip = |strip: CropStrip| {
        let mut crops = Vec::new();
        for (index, crop) in plan.step_indices.iter().zip(strip.crops) {
            let number = scored_run.run.step_number(*index);
            crops.push(json!({"step": number, "jpeg_base64": crop.map(encode_jpeg).transpose()?}));
        }
        Ok(json!({"label": strip.source.describe(), "crops": crops}))
    };
    plan.render(scored_run, &ImageSource::decode).into_iter().map(build_strip).collect()
}

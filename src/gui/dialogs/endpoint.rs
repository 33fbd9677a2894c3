//! Adds or edits an endpoint.

use egui::{Response, TextEdit, Ui};
use serde_json::Value;
use strum::VariantArray;

use super::focus_by_default;
use crate::{
    app::{EndpointCommand, Endpoints, workflow::OriginalEndpoint},
    endpoint::{Api, Auth, Endpoint, EndpointError, ImageDetail, SERVER_PRESETS},
    gui::{
        context::PanelContext,
        widgets::{self, Icon},
    },
};

const COMBO_BOX_WIDTH: f32 = 200.0;

#[derive(Debug, thiserror::Error)]
enum FormError {
    #[error("the extra fields are not a JSON object: {0}")]
    InvalidExtraFields(serde_json::Error),
    #[error(transparent)]
    InvalidEndpoint(#[from] EndpointError),
    #[error("an endpoint is called {0} already; give this one a name")]
    DuplicateName(String),
}

#[derive(Default)]
pub struct EndpointForm {
    /// The endpoint that is being edited, as it was when the dialog opened.
    original: Option<Box<OriginalEndpoint>>,
    name: String,
    preset_index: usize,
    endpoint: Endpoint,
    key: String,
    extra_fields: String,
}

impl EndpointForm {
    fn new(endpoints: &Endpoints, previous_name: Option<&str>) -> Self {
        let mut form = Self { name: previous_name.unwrap_or_default().into(), ..Self::default() };
        match previous_name.and_then(|name| endpoints.saved.get_key_value(name)) {
            Some((name, endpoint)) => {
                let original = OriginalEndpoint { name: name.clone(), endpoint: endpoint.clone() };
                form.original = Some(Box::new(original));
                form.set_endpoint(endpoint.clone());
            }
            None => form.apply_preset(),
        }
        form
    }

    fn original_name(&self) -> Option<&str> {
        self.original.as_ref().map(|original| original.name.as_str())
    }

    fn apply_preset(&mut self) {
        let (_, create_endpoint) = SERVER_PRESETS[self.preset_index];
        self.set_endpoint(Endpoint { model: self.endpoint.model.clone(), ..create_endpoint() });
    }

    fn set_endpoint(&mut self, endpoint: Endpoint) {
        self.extra_fields.clear();
        if !endpoint.extra.is_empty() {
            self.extra_fields = Value::Object(endpoint.extra.clone()).to_string();
        }
        self.endpoint = endpoint;
    }

    fn to_save_command(&self, endpoints: &Endpoints) -> Result<EndpointCommand, FormError> {
        let extra = match self.extra_fields.trim() {
            "" => serde_json::Map::new(),
            text => serde_json::from_str(text).map_err(FormError::InvalidExtraFields)?,
        };
        let endpoint = Endpoint { extra, ..self.endpoint.clone() };
        endpoint.build_url()?;
        let name = match self.name.trim() {
            "" => endpoint.model.trim().to_owned(),
            name => name.to_owned(),
        };
        if self.original_name() != Some(&name) && endpoints.saved.contains_key(&name) {
            return Err(FormError::DuplicateName(name));
        }
        let key = self.key.trim();
        let key = (!key.is_empty()).then(|| key.into());
        Ok(EndpointCommand::Save { original: self.original.clone(), name, endpoint, key })
    }
}

pub fn endpoint_ui(ui: &mut Ui, ctx: &mut PanelContext, previous_name: Option<&str>) {
    let endpoints = ctx.app.endpoints();
    let form = ctx
        .forms
        .dialog
        .endpoint
        .get_or_insert_with(|| EndpointForm::new(endpoints, previous_name));
    fields_ui(ui, form, endpoints);
    let save_command = form.to_save_command(endpoints);
    ui.add_space(4.0);
    ui.horizontal(|ui| {
        let save_button = ui.add_enabled(save_command.is_ok(), widgets::primary_button(ui, "Save"));
        if let Some(name) = previous_name
            && widgets::button(ui, Icon::Trash2, "Remove").clicked()
        {
            ctx.submit_dialog(EndpointCommand::Remove(name.into()));
        }
        match save_command {
            Ok(command) if save_button.clicked() => ctx.submit_dialog(command),
            Ok(_) => {}
            Err(error) => widgets::hint(ui, widgets::to_sentence(&error.to_string())),
        }
    });
}

fn fields_ui(ui: &mut Ui, form: &mut EndpointForm, endpoints: &Endpoints) {
    if form.original.is_none() {
        let options = SERVER_PRESETS.iter().map(|(name, _)| *name).enumerate();
        let is_picked = widgets::labeled_row(ui, "Start from", |ui| {
            widgets::combo_box(ui, "Server", COMBO_BOX_WIDTH, &mut form.preset_index, options)
        });
        if is_picked {
            form.apply_preset();
        }
    }
    let endpoint = &mut form.endpoint;
    focus_by_default(&field_row_ui(
        ui,
        "Model",
        &mut endpoint.model,
        "The name that the API knows it by",
    ));
    let has_api_changed = widgets::labeled_row(ui, "API", |ui| {
        let options = Api::VARIANTS.iter().map(|api| (*api, api.label()));
        widgets::combo_box(ui, "API", COMBO_BOX_WIDTH, &mut endpoint.api, options)
    });
    if has_api_changed {
        endpoint.auth = Endpoint::from_vendor(endpoint.api).auth;
    }
    let mut base_url = endpoint.base_url.clone();
    if field_row_ui(ui, "Base URL", &mut base_url, "With or without /v1, or the full request URL")
        .changed()
    {
        endpoint.set_base_url(&base_url);
    }
    field_row_ui(
        ui,
        "Key variable",
        &mut endpoint.key_variable,
        "None: no key is read from the environment",
    );
    let has_typed_key = (form.original.as_ref())
        .is_some_and(|original| endpoints.typed_key(&original.name).is_some());
    let placeholder = if has_typed_key {
        "Typed earlier"
    } else {
        "Or type one. It is forgotten when tapscope closes"
    };
    widgets::labeled_row(ui, "Key", |ui| {
        let edit =
            widgets::configure_text_edit(TextEdit::singleline(&mut form.key), "Key", placeholder);
        ui.add(edit.password(true).desired_width(f32::INFINITY)).accessible_name("Key")
    });
    widgets::labeled_row(ui, "Key header", |ui| {
        let options = Auth::VARIANTS.iter().map(|auth| (*auth, auth.header()));
        widgets::combo_box(ui, "Key header", COMBO_BOX_WIDTH, &mut endpoint.auth, options)
    });
    if endpoint.api.is_openai() {
        widgets::labeled_row(ui, "Image detail", |ui| {
            let options =
                ImageDetail::VARIANTS.iter().map(|detail| (*detail, <&str>::from(detail)));
            widgets::combo_box(ui, "Image detail", COMBO_BOX_WIDTH, &mut endpoint.detail, options)
        });
    }
    field_row_ui(ui, "Extra fields", &mut form.extra_fields, r#"{"temperature": 0}"#);
    field_row_ui(ui, "Name", &mut form.name, "The model's name");
}

fn field_row_ui(ui: &mut Ui, name: &str, text: &mut String, placeholder: &str) -> Response {
    widgets::labeled_row(ui, name, |ui| {
        widgets::text_field(ui, text, name, placeholder, f32::INFINITY)
    })
}

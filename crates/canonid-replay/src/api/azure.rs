//! Azure's hosts for OpenAI's API, and its additions to it.

use super::{Api, Endpoint, openai, unless_set, variable};
use crate::http::Policy;

pub(super) const API: Api = Api {
    hosts: &[
        "*.api.cognitive.microsoft.com",
        "*.cognitiveservices.azure.com",
        "*.models.ai.azure.com",
        "*.openai.azure.com",
        "*.openai.azure.us",
        "*.services.ai.azure.com",
    ],
    variables: &["AZUREAI_BASE_URL", "AZUREAI_OPENAI_BASE_URL", "AZURE_AI_API_BASE", "AZURE_API_BASE", ENDPOINT],
    missing_key: || variable(ENDPOINT).and(unless_set("AZURE_OPENAI_API_KEY", &["AZURE_OPENAI_AD_TOKEN"])),
    // The path names the model, so the body need not.
    endpoints: &[Endpoint::new("/deployments/*/embeddings", Policy::OneAnswer, openai::read_list)
        .unmistakable()
        .stub(openai::stub_embeddings)],
    policy: |name, value| {
        (matches!(name, "data_sources" | "dataSources") && value.items().next().is_some()).then_some(Policy::Stateful)
    },
    volatile_headers: &["x-ms-client-request-id", "x-ms-useragent"],
    ..Api::NOTHING
};

const ENDPOINT: &str = "AZURE_OPENAI_ENDPOINT";

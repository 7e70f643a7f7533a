//! The variables that a program gets.

use super::{Variables, hosts::Address, session::Session, upstream};
use crate::{
    Result,
    api::{self, APIS},
};

/// Pairs, apart by spaces: what each of our base URLs has in place of a scheme and host, and those.
const UPSTREAMS: &str = "CANONID_UPSTREAMS";
/// What [`base_url`] gives for these variables if they are not set: a server and a path.
const VENDORS: [(&str, &str, &str); 2] =
    [("OPENAI_BASE_URL", "https://api.openai.com", "/v1"), ("ANTHROPIC_BASE_URL", "https://api.anthropic.com", "")];
const PLACEHOLDER_KEY: &str = "canonid-needs-no-key";

/// Makes the session answer for `upstreams`, and returns what points a program at it.
pub(super) fn for_program(session: &Session, upstreams: &Variables) -> Result<Variables> {
    let (mut env, mut servers) = (Variables::new(), Vec::new());
    let mut stand_in = |variable: &str, text: &str| -> Result<String> {
        let url = upstream::parse(variable, text)?;
        let start = session.add_upstream(variable, url.clone());
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        servers.push(format!("{start} {}{query}", url.origin().ascii_serialization()));
        // The path stays as it is written, since clients look at how it ends.
        Ok(if url.path() == "/" && !text.ends_with('/') { start } else { start + url.path() })
    };
    for (variable, text) in upstreams {
        let url = stand_in(variable, text)?;
        let is_fixed = api::all(|api| api.fixed_variables).any(|fixed| fixed == variable);
        env.push((variable.clone(), if is_fixed { text.clone() } else { url }));
    }
    for (variable, server, path) in VENDORS {
        stand_in(variable, &format!("{server}{path}"))?;
    }
    servers.extend(api::variable(UPSTREAMS));
    env.push((UPSTREAMS.into(), servers.join(" ")));

    let mode = session.run.mode();
    let keys = APIS.iter().filter(|_| !mode.calls_out()).filter_map(|api| (api.missing_key)());
    env.extend(keys.map(|variable| (variable.into(), PLACEHOLDER_KEY.into())));
    // LiteLLM would try to download its price list, be refused, and then use its own copy anyway.
    let price_list = Address::new("raw.githubusercontent.com", 443);
    if !mode.is_open() && !session.is_allowed(&price_list) && !session.reads(&price_list) {
        env.push(("LITELLM_LOCAL_MODEL_COST_MAP".into(), "True".into()));
    }
    env.extend(session.trust.iter().cloned());
    env.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
    env.extend(
        ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|it| (it.into(), session.gate.proxy_url())),
    );
    // A local model's calls must come to the proxy too. It applies the user's own list itself.
    env.extend(["NO_PROXY", "no_proxy"].map(|variable| (variable.into(), String::new())));
    Ok(env)
}

pub(super) fn base_url(env: &Variables, variable: &str) -> Option<String> {
    let value = |name: &str| env.iter().find(|(own, _)| own == name).map(|(_, value)| value);
    value(variable).cloned().or_else(|| {
        let (_, server, path) = VENDORS.into_iter().find(|vendor| vendor.0 == variable)?;
        let words = Vec::from_iter(value(UPSTREAMS)?.split(' '));
        words.chunks_exact(2).find(|pair| pair[1] == server).map(|pair| format!("{}{path}", pair[0]))
    })
}

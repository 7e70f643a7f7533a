//! Telling credentials by their names.

/// Whether a header, query parameter, argument or field with this name holds a credential.
pub fn is_credential(name: &str) -> bool {
    const WHOLE: [&str; 5] = ["auth", "token", "jwt", "bearer", "sig"];
    const ENDINGS: [&str; 23] = [
        "accesskey",
        "accesskeyid",
        "accesstoken",
        "apikey",
        "apitoken",
        "authkey",
        "authorization",
        "authorizationtoken",
        "authtoken",
        "bearertoken",
        "clientassertion",
        "cookie",
        "cookies",
        "credential",
        "credentials",
        "password",
        "privatekey",
        "refreshtoken",
        "secret",
        "secretkey",
        "securitytoken",
        "sessiontoken",
        "subscriptionkey",
    ];
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    WHOLE.contains(&&*name) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

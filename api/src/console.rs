//! Serves the web console's static files, which are embedded in the binary.
//!
//! Invariant: the files contain no workspace data, so they need no authentication. Their content
//! security policy restricts the page to its own origin, and forbids parsing strings as HTML.

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use bytes::Bytes;
use http::HeaderMap;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};

pub const PATH: &str = "/console";

const CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const INDEX_HTML: &str = include_str!("../console/page/index.html");

/// Each file's name, content type and text. `npm run build` writes those in `dist`.
const FILES: [(&str, &str, &str); 5] = [
    ("console.js", "text/javascript; charset=utf-8", include_str!("../console/dist/console.js")),
    ("markdown.js", "text/javascript; charset=utf-8", include_str!("../console/dist/markdown.js")),
    ("console.css", "text/css; charset=utf-8", include_str!("../console/dist/console.css")),
    ("licenses.txt", "text/plain; charset=utf-8", include_str!("../console/dist/licenses.txt")),
    ("icon.svg", "image/svg+xml", include_str!("../console/page/icon.svg")),
];

/// How the page signs in a user who has no session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignIn {
    Token,
    Link,
}

pub fn build_router(sign_in: SignIn) -> Router {
    let page = match sign_in {
        SignIn::Token => Bytes::from(INDEX_HTML),
        SignIn::Link => {
            INDEX_HTML.replace(r#"data-sign-in="token""#, r#"data-sign-in="link""#).into()
        }
    };
    let serve_file = |content_type: &'static str, text: Bytes| {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CONTENT_SECURITY_POLICY, CSP),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "same-origin"),
            (CACHE_CONTROL, "no-cache"),
        ];
        get(move || async move { (headers, text) })
    };
    // Every URL in the page is relative, so that a proxy may serve it under a prefix.
    let mut router = Router::new()
        .route(PATH, serve_file("text/html; charset=utf-8", page))
        .route(&format!("{PATH}/"), get(async || Redirect::temporary("../console")));
    for (name, content_type, text) in FILES {
        router = router.route(&format!("{PATH}/{name}"), serve_file(content_type, text.into()));
    }
    router
}

/// Whether a request is same-origin. Uses `sec-fetch-site` if present, which a page cannot forge.
/// Comparing `origin` with `host` is only the fallback, because a proxy may rewrite `host`.
pub(crate) fn is_same_origin(origin: &[u8], headers: &HeaderMap) -> bool {
    let authority = origin.strip_prefix(b"https://").or(origin.strip_prefix(b"http://"));
    match headers.get("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => headers.get(HOST).is_some_and(|host| Some(host.as_bytes()) == authority),
    }
}

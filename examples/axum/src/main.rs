//! A model API that limits requests and tokens by tenant. Its argument is the address to listen on.
//!
//! `curl -i -H 'X-Api-Key: acme-key' -d 'a prompt' localhost:8080/v1/complete`

use std::net::SocketAddr;

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Router};
use floodweir_rules::tower::{ActualCost, Caller, RateLimitLayer};
use floodweir_rules::{Config, Rules};

const ESTIMATED_TOKENS: u64 = 100;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rules = Rules::new(Config::from_yaml(include_str!("../rules.yml"), "rules.yml")?)?;
    rules.on_event(|event| eprintln!("{event}"));

    let limits = RateLimitLayer::new(rules.clone()).identify(|request| {
        let account = find_account(&request.headers);
        async move { account.await.unwrap_or_default() }
    });
    let app = Router::new()
        .route("/v1/complete", post(complete))
        .route("/metrics", get(async move || rules.prometheus()))
        .layer(limits);

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?;
    Ok(())
}

/// Stands for a database. A key that is not in it gives no identity, and so no bucket of its own.
fn find_account(headers: &HeaderMap) -> impl Future<Output = Option<Caller>> + use<> {
    let key = headers.get("x-api-key").cloned();
    async move {
        let key = key?.to_str().ok()?.to_owned();
        let (tenant, plan) = match &*key {
            "acme-key" | "acme-second-key" => ("acme", "free"),
            "globex-key" => ("globex", "pro"),
            _ => return None,
        };
        let attrs = vec![("tokens".into(), ESTIMATED_TOKENS.to_string())];
        Some(Caller {
            api_key: key,
            tenant: tenant.into(),
            plan: plan.into(),
            attrs,
            ..Caller::default()
        })
    }
}

/// Stands for a model, which shouts the prompt back at two tokens a word.
async fn complete(headers: HeaderMap, prompt: String) -> Result<impl IntoResponse, StatusCode> {
    find_account(&headers).await.ok_or(StatusCode::UNAUTHORIZED)?;
    let tokens = 2 * prompt.split_whitespace().count() as u64;
    Ok((Extension(ActualCost::new(tokens)), prompt.to_uppercase()))
}

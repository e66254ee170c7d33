//! The page of the users who log in with SCRAM or come from `--user`.

use askama::Template;
use axum::response::Response;

use super::Heading;
use crate::http::HttpContext;
use crate::http::console::form::{Done, Draft, FormResult, Typed, answer};
use crate::http::console::page::{ErrorPage, Page, Query, Section};
use crate::http::console::pager::{Listing, Pager};
use crate::security::{AlterError, Operation, Resource};

const PATH: &str = "/console/users";

struct UserRow<'a> {
    name: &'a str,
    is_from_start_up: bool,
    mechanisms: String,
}

#[derive(Template)]
#[template(path = "users.html")]
struct Users<'a> {
    heading: Heading,
    listing: &'a Listing,
    rows: Vec<UserRow<'a>>,
    pager: Pager,
    needs_login: bool,
    can_change: bool,
    draft: &'a Draft,
}

pub(in crate::http::console) async fn list(
    cx: HttpContext,
    Query(listing): Query<Listing>,
    draft: Draft,
) -> Page {
    cx.authorize(Operation::Describe, Resource::Cluster)?;
    let users = &cx.state.services.users;
    let names = Vec::from_iter(users.scram_names().into_iter().filter(|name| listing.matches(name)));
    let (shown, pager) = listing.page(&names, PATH, &[]);
    let rows = shown.iter().map(|name| {
        let hashes = users
            .describe(name)
            .into_iter()
            .map(|(hash, _)| format!("{hash:?}").replace("Sha", "SCRAM-SHA-"));
        UserRow {
            name,
            is_from_start_up: users.is_from_start_up(name),
            mechanisms: Vec::from_iter(hashes).join(", "),
        }
    });
    let body = Users {
        heading: Heading::new(&cx, "Users"),
        listing: &listing,
        rows: rows.collect(),
        pager,
        needs_login: cx.state.ports.needs_login,
        can_change: cx.allows_on_cluster(Operation::Alter),
        draft: &draft,
    };
    cx.page(Section::Access, "Users", &body)
}

pub(in crate::http::console) async fn submit(
    cx: HttpContext,
    listing: Query<Listing>,
    typed: Typed,
) -> Response {
    let result = change(&cx, &typed).await;
    answer(typed, result, |draft| list(cx, listing, draft)).await
}

async fn change(cx: &HttpContext, typed: &Typed) -> FormResult {
    cx.authorize(Operation::Alter, Resource::Cluster)?;
    let (name, password) = match typed.text("form") {
        "delete" => (typed.raw("name"), None),
        _ if typed.raw("password").is_empty() => return Err(ErrorPage::refused("Give a password.")),
        _ => (typed.text("name"), Some(typed.raw("password"))),
    };
    match cx.state.services.users.set_password(name, password).await.map_err(ErrorPage::unavailable)? {
        Ok(()) | Err(AlterError::NotFound) => Ok(Done::Go(PATH.into())),
        Err(error) => Err(ErrorPage::refused(format!("{error}."))),
    }
}

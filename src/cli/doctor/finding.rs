//! One result of a check. Whatever is not in order has a remedy.

use crate::output;
use clap::ValueEnum;
use serde_json::json;
use std::fmt::Display;

/// What `--require` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Need {
    #[value(alias = "io_uring", alias = "io-uring")]
    Uring,
    Rdma,
    Gpu,
}

impl Need {
    /// An empty list requires nothing, so that a script can pass a variable.
    pub fn parse_list(list: &str) -> Result<Vec<Need>, String> {
        let names = list.split([',', ' ']).map(str::trim).filter(|name| !name.is_empty());
        names
            .map(|name| Need::from_str(name, true).map_err(|_| format!("'{name}' is not uring, rdma or gpu")))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    /// objring works without it. It fails only if it belongs to a need that is required.
    Lack(Option<Need>),
    Warn,
    Fail,
}

pub struct Finding {
    pub check: &'static str,
    pub status: Status,
    detail: String,
    remedy: Option<String>,
}

impl Finding {
    pub fn ok(check: &'static str, detail: impl Display) -> Finding {
        Finding { check, status: Status::Ok, detail: detail.to_string(), remedy: None }
    }

    pub fn lack(check: &'static str, need: Need, detail: impl Display, remedy: impl Display) -> Finding {
        Finding { status: Status::Lack(Some(need)), ..Finding::warn(check, detail, remedy) }
    }

    pub fn optional(check: &'static str, detail: impl Display, remedy: impl Display) -> Finding {
        Finding { status: Status::Lack(None), ..Finding::warn(check, detail, remedy) }
    }

    pub fn warn(check: &'static str, detail: impl Display, remedy: impl Display) -> Finding {
        Finding { status: Status::Warn, remedy: Some(remedy.to_string()), ..Finding::ok(check, detail) }
    }

    pub fn fail(check: &'static str, detail: impl Display, remedy: impl Display) -> Finding {
        Finding::warn(check, detail, remedy).failing()
    }

    pub fn failing(self) -> Finding {
        Finding { status: Status::Fail, ..self }
    }

    pub fn given(self, required: &[Need]) -> Finding {
        match self.status {
            Status::Lack(Some(need)) if required.contains(&need) => self.failing(),
            _ => self,
        }
    }

    pub fn text_lines(&self) -> String {
        let line = |status, check, text| output::text_line(format_args!("{status:<4}  {check:<11}  {text}"));
        let remedy = self.remedy.as_ref().map(|remedy| line("", "", format!("remedy: {remedy}")));
        line(self.status_word(), self.check, self.detail.clone()) + &remedy.unwrap_or_default()
    }

    pub fn json_line(&self, host: &str) -> String {
        let Finding { check, detail, remedy, .. } = self;
        let status = self.status_word();
        output::json_line(&json!({"host": host, "check": check, "status": status, "detail": detail, "remedy": remedy}))
    }

    fn status_word(&self) -> &'static str {
        match self.status {
            Status::Ok => "ok",
            Status::Lack(_) => "lack",
            Status::Warn => "warn",
            Status::Fail => "fail",
        }
    }
}

/// The items with commas between them, or `none`.
pub fn listed(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

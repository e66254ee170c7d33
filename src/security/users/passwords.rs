//! The users that the settings name, with their passwords. They live in memory only.
//!
//! A list of them is `NAME:PASSWORD,NAME:PASSWORD`. A password in double quotes may hold commas and end in
//! blanks, and a quote inside it is doubled: a backslash would not survive a properties file.

use std::collections::BTreeMap;

use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

/// Why a list of users is refused. No variant holds any of the text, as a misplaced password could be anywhere in it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UserListError {
    #[error("expected NAME:PASSWORD")]
    Shape,
    #[error("a name must not hold commas or control characters, nor begin or end with a blank")]
    Name,
    #[error("a password must not hold line breaks or other control characters")]
    Password,
    #[error("a quoted password must end with a quote, and any quote inside it must be doubled")]
    Quotes,
    #[error("a name occurs twice")]
    Twice,
}

/// Plain passwords, by user name.
#[derive(Default)]
pub(crate) struct Passwords(BTreeMap<String, String>);

impl FromIterator<(String, String)> for Passwords {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(users: I) -> Self {
        Self(users.into_iter().collect())
    }
}

impl Passwords {
    /// Reads options of the form `NAME:PASSWORD`, in which all that follows the first colon is the password.
    #[cfg(feature = "cli")]
    pub fn from_options(options: &[String]) -> Result<Self, UserListError> {
        let mut passwords = Self::default();
        for option in options {
            let (name, password) = option.split_once(':').ok_or(UserListError::Shape)?;
            passwords.add(name, password.into())?;
        }
        Ok(passwords)
    }

    pub fn from_list(list: &str) -> Result<Self, UserListError> {
        let (mut passwords, mut rest) = (Self::default(), list);
        loop {
            let (name, after) = rest.split_once(':').ok_or(UserListError::Shape)?;
            let (password, after) = match after.trim_start().strip_prefix('"') {
                Some(quoted) => unquote(quoted)?,
                None => {
                    let (password, after) = after.split_at(after.find(',').unwrap_or(after.len()));
                    (password.trim().into(), after)
                }
            };
            passwords.add(name.trim(), password)?;
            rest = match after.trim() {
                "" | "," => return Ok(passwords),
                more => more.strip_prefix(',').ok_or(UserListError::Quotes)?,
            };
        }
    }

    #[cfg(feature = "cli")]
    pub fn to_list(&self) -> String {
        let entries =
            self.iter().map(|(name, password)| format!("{name}:\"{}\"", password.replace('"', "\"\"")));
        Vec::from_iter(entries).join(",")
    }

    fn add(&mut self, name: &str, password: String) -> Result<(), UserListError> {
        if name.is_empty() || password.is_empty() {
            return Err(UserListError::Shape);
        }
        if name.contains(|character: char| character == ',' || character.is_control()) || name != name.trim()
        {
            return Err(UserListError::Name);
        }
        if password.contains(char::is_control) {
            return Err(UserListError::Password);
        }
        if self.has(name) {
            return Err(UserListError::Twice);
        }
        self.0.insert(name.into(), password);
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, password)| (name.as_str(), password.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Checks a password in constant time. It does the same work for an unknown name.
    pub fn accepts(&self, name: &str, password: &str) -> bool {
        let expected = self.0.get(name);
        let [ours, theirs] =
            [expected.map_or("", String::as_str), password].map(|text| digest(&SHA256, text.as_bytes()));
        bool::from(ours.as_ref().ct_eq(theirs.as_ref())) & expected.is_some()
    }
}

/// Takes the text after an opening quote, and returns the password and what follows the closing quote.
fn unquote(mut rest: &str) -> Result<(String, &str), UserListError> {
    let mut password = String::new();
    loop {
        let (part, after) = rest.split_once('"').ok_or(UserListError::Quotes)?;
        password.push_str(part);
        let Some(more) = after.strip_prefix('"') else { return Ok((password, after)) };
        password.push('"');
        rest = more;
    }
}

#[test]
fn a_list_holds_any_password_that_an_option_can() {
    let options = [r#"a: x,b:"y" "#, r#"b c:""#, "d::\\é"].map(String::from);
    let listed = Passwords::from_list(&Passwords::from_options(&options).unwrap().to_list()).unwrap();
    assert_eq!(Vec::from_iter(listed.iter()), [("a", r#" x,b:"y" "#), ("b c", "\""), ("d", ":\\é")]);

    let typed = Passwords::from_list(" a : x y:z ,\r\n b:\"1,2\" , c:5\"6,").unwrap();
    assert_eq!(Vec::from_iter(typed.iter()), [("a", "x y:z"), ("b", "1,2"), ("c", "5\"6")]);
}

#[test]
fn a_list_that_could_be_misread_is_refused() {
    for (list, fault) in [
        ("", UserListError::Shape),
        ("a", UserListError::Shape),
        ("a:", UserListError::Shape),
        (":x", UserListError::Shape),
        ("a:x,y", UserListError::Shape),
        ("a:x,y,b:z", UserListError::Name),
        ("a:x\nb:y", UserListError::Password),
        ("a:\"x", UserListError::Quotes),
        ("a:\"x\"y\"", UserListError::Quotes),
        ("a:x,a:y", UserListError::Twice),
    ] {
        assert_eq!(Passwords::from_list(list).err(), Some(fault), "{list}");
    }
}

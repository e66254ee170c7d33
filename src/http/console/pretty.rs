//! Pretty-prints JSON, with a line for each item. It works on the text, so that numbers and repeated keys stay as they
//! were written. It is lazy, because indenting can make a text far longer, and callers show only the start.

pub(super) fn pretty_json(json: &str) -> impl Iterator<Item = char> {
    let (mut depth, mut is_in_string, mut is_escaped, mut last) = (0_usize, false, false, ' ');
    json.chars().flat_map(move |letter| {
        let (mut indent, mut is_kept, mut space) = (None, true, None);
        if is_in_string {
            (is_in_string, is_escaped) = (is_escaped || letter != '"', !is_escaped && letter == '\\');
        } else if letter.is_ascii_whitespace() {
            is_kept = false;
        } else {
            let (has_opened, closes) = (matches!(last, '{' | '['), matches!(letter, '}' | ']'));
            depth = (depth + usize::from(has_opened)).saturating_sub(closes.into());
            indent = (last == ',' || has_opened != closes).then_some(2 * depth);
            (is_in_string, last, space) = (letter == '"', letter, (letter == ':').then_some(' '));
        }
        let line_break =
            indent.into_iter().flat_map(|width| ['\n'].into_iter().chain(std::iter::repeat_n(' ', width)));
        line_break.chain(is_kept.then_some(letter)).chain(space)
    })
}

#[test]
fn only_the_space_between_items_changes() {
    let json = r#"{"id":123456789012345678901234, "a":1.10,"a":[ ],"b":[{"c":"x\\\",{ }"}]}"#;
    let lines = [
        "{",
        r#"  "id": 123456789012345678901234,"#,
        r#"  "a": 1.10,"#,
        r#"  "a": [],"#,
        r#"  "b": ["#,
        "    {",
        r#"      "c": "x\\\",{ }""#,
        "    }",
        "  ]",
        "}",
    ];
    assert_eq!(String::from_iter(pretty_json(json)), lines.join("\n"));
}

use super::super::Roles;
use super::*;

const BACKWARD: Roles = Roles { reader: "new", writer: "old" };

fn kinds(old: &str, new: &str) -> String {
    let faults = compile(new).incompatibilities_reading(&compile(old), BACKWARD);
    Vec::from_iter(faults.iter().map(|fault| fault.kind)).join(" ")
}

#[test]
fn changes_to_a_message_follow_confluents_rules() {
    let in_proto3 = [
        ("int32 a = 1;", "string b = 2;", ""),
        ("int32 a = 1;", "bool renamed = 1;", ""),
        ("uint64 a = 1;", "E a = 1;", ""),
        ("sint32 a = 1; fixed64 b = 2;", "sint64 a = 1; sfixed64 b = 2;", ""),
        ("optional string a = 1;", "repeated bytes a = 1;", ""),
        ("int32 a = 1;", "optional int32 a = 1;", ""),
        ("A a = 1;", "repeated A a = 1;", ""),
        ("int32 a = 1;", "sint32 a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("float a = 1;", "double a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("bytes a = 1;", "A a = 1;", "FIELD_KIND_CHANGED"),
        ("repeated A a = 1;", "map<int32, A> a = 1;", "FIELD_KIND_CHANGED"),
        ("A a = 1;", "B a = 1;", "FIELD_NAMED_TYPE_CHANGED"),
        ("map<int32, A> a = 1;", "map<int64, A> b = 1;", ""),
        ("map<int32, A> a = 1;", "", ""),
        ("map<int32, A> a = 1;", "map<string, A> a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("map<int32, A> a = 1;", "map<int32, B> a = 1;", "FIELD_NAMED_TYPE_CHANGED"),
        ("optional int32 a = 1;", "repeated int32 a = 1;", "FIELD_NUMERIC_LABEL_CHANGED"),
        ("message N {} enum F { Y = 0; }", "", "MESSAGE_REMOVED"),
        ("message N { M a = 1; }", "message O {} message N { bool a = 1; }", "FIELD_KIND_CHANGED"),
        ("bool a = 1;", "oneof o { bool a = 1; bool b = 2; }", ""),
        ("oneof o { bool a = 1; }", "bool a = 1;", ""),
        ("oneof o { bool a = 1; }", "oneof p { string a = 1; }", "FIELD_SCALAR_KIND_CHANGED"),
        ("oneof o { bool a = 1; bool b = 2; }", "oneof o { bool a = 1; }", "ONEOF_FIELD_REMOVED"),
        (
            "bool a = 1; optional bool b = 2;",
            "oneof o { bool a = 1; bool b = 2; }",
            "MULTIPLE_FIELDS_MOVED_TO_ONEOF",
        ),
        (
            "bool a = 1; oneof o { bool b = 2; }",
            "oneof o { bool a = 1; bool b = 2; }",
            "FIELD_MOVED_TO_EXISTING_ONEOF",
        ),
    ];
    let in_proto2 = [
        ("", "required bool a = 1;", "REQUIRED_FIELD_ADDED"),
        ("required bool a = 1;", "", "REQUIRED_FIELD_REMOVED"),
        ("optional bool a = 1;", "required bool a = 1;", "FIELD_NUMERIC_LABEL_CHANGED"),
        ("optional group G = 1 {}", "message G {} optional G g = 1;", "FIELD_KIND_CHANGED"),
    ];
    for (syntax, rules) in [("proto3", &in_proto3[..]), ("proto2", &in_proto2)] {
        let file = |body| {
            format!(
                "syntax = '{syntax}'; message M {{ {body} }} message A {{}} message B {{}} enum E {{ X = 0; }}"
            )
        };
        for (old, new, expected) in rules {
            assert_eq!(kinds(&file(old), &file(new)), *expected, "from {old:?} to {new:?}");
        }
    }
}

#[test]
fn messages_may_move_but_the_package_may_not_change() {
    assert_eq!(kinds("message A {} message B {}", "message B {} message A {}"), "");
    let body = "message A { optional A a = 1; }";
    assert_eq!(kinds(&format!("package p; {body}"), &format!("package q; {body}")), "PACKAGE_CHANGED");
}

#[test]
fn a_fault_in_an_imported_message_names_the_field_and_both_types() {
    let with = |id_type| {
        let text = proto3(&format!("package lib; message User {{ {id_type} id = 7; }}"));
        Schema::compile(
            &proto3("import 'u'; message M { lib.User a = 1; lib.User b = 2; }"),
            &[Import { name: "u", text: &text }],
        )
        .unwrap()
    };
    let faults = with("string").incompatibilities_reading(&with("int64"), BACKWARD);
    assert_eq!(
        Vec::from_iter(faults.iter().map(|fault| &fault.description)),
        ["The field 'lib.User.id' (number 7) is string in the new schema but int64 in the old schema"]
    );
}

#[test]
fn faults_are_bounded() {
    let many: String = (0..500).map(|n| format!("message M{n} {{}}")).collect();
    assert_eq!(compile("message Other {}").incompatibilities_reading(&compile(&many), BACKWARD).len(), 100);
}

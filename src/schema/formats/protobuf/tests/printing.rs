use super::super::builtins::GOOGLE_TYPES;
use super::super::load::Loader;
use super::*;

#[test]
fn source_is_printed_in_confluents_layout() {
    let text = proto3(
        "package a.b; import 'google/type/date.proto'; option go_package = 'x'; enum E { Z = 0; }
        message M { oneof o { int32 x = 3; } .a.b.E e = 2; // why
        google.type.Date d = 1 [json_name = 'd']; map<string, M.N> m = 4 [deprecated = true]; message N {} }",
    );
    let expected = r#"syntax = "proto3";
package a.b;

import "google/type/date.proto";

option go_package = "x";

message M {
  E e = 2;
  google.type.Date d = 1;
  map<string, N> m = 4 [deprecated = true];

  oneof o {
    int32 x = 3;
  }

  message N {}
}
enum E {
  Z = 0;
}
"#;
    assert_eq!(compile(&text).canonical(), expected);
    assert_eq!(compile(&format!("\u{feff}{} \r\n", text.replace('\n', "\r\n"))).canonical(), expected);
}

#[test]
fn source_its_descriptor_and_its_printed_text_are_one_schema() {
    let shadowed = proto3(
        "package p; import 'google/type/date.proto'; message B {} message string {}
        message A { message B {} message p {} message google {}
          .p.B outer = 1; B inner = 2; .google.type.Date d = 3; .p.string s = 4; }",
    );
    for text in [PROTO3, PROTO2, &shadowed] {
        let schema = compile(text);
        let as_written = Loader::new(&[]).root(text).unwrap();
        let sent = BASE64_STANDARD.encode(as_written.encode());
        for form in [schema.canonical(), schema.serialized(), sent] {
            assert_eq!(compile(&form).canonical(), schema.canonical());
        }
        assert_eq!(compile(&schema.normalized()).normalized(), schema.normalized());
        // Compares what the printer does not read through its own eyes: every field, and every option.
        for message in as_written.file.parent_pool().all_messages() {
            let printed = schema.root.file.parent_pool().get_message_by_name(message.full_name()).unwrap();
            assert_eq!(printed.path(), message.path());
            assert_eq!(printed.fields().len(), message.fields().len());
            for (before, after) in message.fields().zip(printed.fields()) {
                assert_eq!(before.field_descriptor_proto(), after.field_descriptor_proto());
                let size = |field: &prost_reflect::FieldDescriptor| field.options().encoded_len();
                assert_eq!(size(&before), size(&after), "{}", before.full_name());
            }
        }
    }
}

#[test]
fn a_map_entry_written_out_as_java_does_is_a_map() {
    let java = "message M { repeated .M.TagsEntry tags = 1;
        message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; } }";
    let plain = "message M { map<string, int32> tags = 1; }";
    assert_eq!(compile(&proto3(java)).canonical(), compile(&proto3(plain)).canonical());
}

#[test]
fn normalizing_sorts_all_but_the_messages() {
    let one = "import 'google/type/money.proto'; import 'google/type/date.proto';
        option java_package = 'j'; option go_package = 'g';
        message Z { reserved 9, 7 to 8; oneof p { bool d = 4; } oneof o { bool e = 5; bool c = 3; } A b = 2; E a = 1; }
        message A {} enum E { X = 0; W = 2; Y = -1; }";
    let normalized = compile(&proto3(one)).normalized();
    let expected = r#"syntax = "proto3"; import "google/type/date.proto"; import "google/type/money.proto";
        option go_package = "g"; option java_package = "j";
        message Z { reserved 7 to 9; .E a = 1; .A b = 2; oneof o { bool c = 3; bool e = 5; } oneof p { bool d = 4; } }
        message A {} enum E { X = 0; Y = -1; W = 2; }"#;
    assert_eq!(Vec::from_iter(normalized.split_whitespace()), Vec::from_iter(expected.split_whitespace()));
}

#[test]
fn every_built_in_file_can_be_imported_and_registered() {
    let google = GOOGLE_TYPES.iter().map(|(stem, _)| format!("google/type/{stem}.proto"));
    let others =
        ["confluent/meta", "confluent/type/decimal", "google/protobuf/api", "google/protobuf/descriptor"];
    for name in google.chain(others.map(|stem| format!("{stem}.proto"))) {
        let importer = format!("import '{name}';");
        let file = compile(&importer).root.file.dependencies().next().unwrap();
        let text = compile(&BASE64_STANDARD.encode(file.encode_to_vec())).canonical();
        Schema::compile(&importer, &[Import { name: &name, text: &text }]).unwrap();
    }
}

#[test]
fn a_given_import_wins_over_a_built_in_one_whatever_its_descriptor_calls_itself() {
    let own = compile(&proto3("package google.type; message Day {}")).serialized();
    let imports = [Import { name: "google/type/date.proto", text: &own }];
    let using =
        |name| proto3(&format!("import 'google/type/date.proto'; message M {{ google.type.{name} d = 1; }}"));
    Schema::compile(&using("Day"), &imports).unwrap();
    assert!(refusal(&using("Date"), &imports).contains("google.type.Date"));
}

#[test]
fn public_imports_pass_through_a_chain_or_a_web_of_files() {
    for reach in [1, 100] {
        let file = |n: usize| {
            let imports: String =
                (n.saturating_sub(reach)..n).map(|m| format!("import public '{m}';")).collect();
            (n.to_string(), proto3(&format!("{imports} message M{n} {{}}")))
        };
        let files: Vec<_> = (0..100).map(file).collect();
        let imports: Vec<_> = files.iter().map(|(name, text)| Import { name, text }).collect();
        let schema =
            Schema::compile(&proto3("import public '99'; message M { M0 m = 1; }"), &imports).unwrap();
        let served = descriptor(&schema);
        assert_eq!((served.dependency, served.public_dependency), (vec!["99".to_owned()], vec![0]));
    }
}

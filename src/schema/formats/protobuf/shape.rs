//! Validates a descriptor before it is added to the pool. The pool accepts any string as a name, panics on some
//! malformed descriptors, and takes quadratic time over some kinds of element.

use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, UninterpretedOption,
};

use super::names::join;

/// The longest full name, including its package.
pub(super) const MAX_NAME_BYTES: usize = 512;
/// The deepest nesting of messages, and the most parts in a package's or an option's name.
const MAX_DEPTH: usize = 16;
const MAX_ELEMENTS: usize = 30_000;
const MAX_EXTENSIONS: usize = 1000;
/// The most reserved and extension ranges in one message or enum.
const MAX_RANGES: usize = 1000;
const MAX_ENUM_DEFAULTS: usize = 1000;
const MAX_DEFAULT_BYTES: usize = 16 * 1024;

/// Validates descriptors, and keeps counts across a schema and all that it imports.
#[derive(Clone, Copy, Default)]
pub(super) struct DescriptorValidator {
    elements: usize,
    extensions: usize,
    enum_defaults: usize,
    is_source: bool,
}

/// Gets an element's uninterpreted options. It is a macro because every kind of element has its own options type.
macro_rules! options_of {
    ($element:expr) => {
        $element.options.as_ref().map_or(&[][..], |options| &options.uninterpreted_option)
    };
}

impl DescriptorValidator {
    pub fn check(&mut self, file: &FileDescriptorProto, is_source: bool) -> Result<(), String> {
        self.is_source = is_source;
        let package = file.package();
        if package.len() > MAX_NAME_BYTES || package.split('.').count() > MAX_DEPTH {
            return Err(format!("the package has more than {MAX_NAME_BYTES} bytes or {MAX_DEPTH} parts"));
        }
        if !package.is_empty() && !package.split('.').all(is_identifier) {
            return Err(format!("{package:?} is not a valid package name"));
        }
        self.count(file.dependency.len())?;
        self.options(options_of!(file))?;
        file.message_type.iter().try_for_each(|message| self.message(package, message, 1))?;
        file.enum_type.iter().try_for_each(|enumeration| self.enumeration(package, enumeration))?;
        self.extensions(package, &file.extension)?;
        for service in &file.service {
            let scope = self.element(package, service.name(), options_of!(service))?;
            for method in &service.method {
                self.element(&scope, method.name(), options_of!(method))?;
                check_references(&scope, [method.input_type(), method.output_type()])?;
            }
        }
        Ok(())
    }

    fn count(&mut self, elements: usize) -> Result<(), String> {
        self.elements += elements;
        if self.elements > MAX_ELEMENTS {
            return Err(format!("the schema and its imports have more than {MAX_ELEMENTS} declarations"));
        }
        Ok(())
    }

    /// Checks and counts one named element, and returns its full name.
    fn element(
        &mut self,
        scope: &str,
        name: &str,
        options: &[UninterpretedOption],
    ) -> Result<String, String> {
        let full_name = join(scope, name);
        if full_name.len() > MAX_NAME_BYTES {
            return Err(format!("a name is longer than {MAX_NAME_BYTES} bytes: {full_name:?}"));
        }
        if !is_identifier(name) {
            return Err(format!("{full_name:?} is not a valid name"));
        }
        self.count(1)?;
        self.options(options)?;
        Ok(full_name)
    }

    fn options(&mut self, options: &[UninterpretedOption]) -> Result<(), String> {
        // Only source has had the nesting of its option values bounded, and no compiler leaves uninterpreted options in
        // a descriptor.
        if !self.is_source && !options.is_empty() {
            return Err("the descriptor has uninterpreted options".into());
        }
        if options.iter().any(|option| option.name.len() > MAX_DEPTH) {
            return Err(format!("an option's name has more than {MAX_DEPTH} parts"));
        }
        self.count(options.len())
    }

    fn message(&mut self, scope: &str, message: &DescriptorProto, depth: usize) -> Result<(), String> {
        let name = self.element(scope, message.name(), options_of!(message))?;
        if depth > MAX_DEPTH {
            return Err(format!("messages nest more than {MAX_DEPTH} deep at {name}"));
        }
        for field in &message.field {
            self.field(&name, field)?;
        }
        for oneof in &message.oneof_decl {
            self.element(&name, oneof.name(), options_of!(oneof))?;
        }
        message.extension_range.iter().try_for_each(|range| self.options(options_of!(range)))?;
        let reserved = message.reserved_range.iter().map(|range| (range.start(), range.end()));
        let extensible = message.extension_range.iter().map(|range| (range.start(), range.end()));
        let ranges = reserved.chain(extensible).map(|(start, end)| (start.into(), i64::from(end) - 1));
        self.ranges(&name, ranges.collect(), &message.reserved_name)?;
        check_map_entry(&name, message)?;
        check_options_message(&name, message)?;
        self.extensions(&name, &message.extension)?;
        message.enum_type.iter().try_for_each(|enumeration| self.enumeration(&name, enumeration))?;
        message.nested_type.iter().try_for_each(|nested| self.message(&name, nested, depth + 1))
    }

    fn extensions(&mut self, scope: &str, extensions: &[FieldDescriptorProto]) -> Result<(), String> {
        self.extensions += extensions.len();
        if self.extensions > MAX_EXTENSIONS {
            return Err(format!("the schema and its imports have more than {MAX_EXTENSIONS} extensions"));
        }
        extensions.iter().try_for_each(|extension| self.field(scope, extension))
    }

    fn field(&mut self, scope: &str, field: &FieldDescriptorProto) -> Result<(), String> {
        let name = self.element(scope, field.name(), options_of!(field))?;
        check_references(&name, [field.type_name(), field.extendee()])?;
        if field.type_name().is_empty() && field.r#type.is_none_or(|code| Type::try_from(code).is_err()) {
            return Err(format!("{name} has no type"));
        }
        let default = field.default_value();
        if default.len() > MAX_DEFAULT_BYTES {
            return Err(format!("the default of {name} is longer than {MAX_DEFAULT_BYTES} bytes"));
        }
        self.enum_defaults += usize::from(!default.is_empty() && !field.type_name().is_empty());
        if self.enum_defaults > MAX_ENUM_DEFAULTS {
            return Err(format!("more than {MAX_ENUM_DEFAULTS} enum fields have a default"));
        }
        let overflows = |piece: &str| {
            piece
                .as_bytes()
                .windows(4)
                .any(|escape| matches!(escape, [b'\\', b'4'..=b'7', b'0'..=b'7', b'0'..=b'7']))
        };
        if field.r#type() == Type::Bytes && (!default.is_ascii() || default.split(r"\\").any(overflows)) {
            return Err(format!("the default of {name} is not escaped properly"));
        }
        Ok(())
    }

    fn enumeration(&mut self, scope: &str, enumeration: &EnumDescriptorProto) -> Result<(), String> {
        let name = self.element(scope, enumeration.name(), options_of!(enumeration))?;
        for value in &enumeration.value {
            self.element(scope, value.name(), options_of!(value))?;
        }
        let ranges =
            enumeration.reserved_range.iter().map(|range| (range.start().into(), range.end().into()));
        self.ranges(&name, ranges.collect(), &enumeration.reserved_name)
    }

    /// Checks reserved and extension ranges, each given as its first and last number.
    fn ranges(&mut self, owner: &str, mut ranges: Vec<(i64, i64)>, names: &[String]) -> Result<(), String> {
        self.count(ranges.len() + names.len())?;
        if ranges.len() > MAX_RANGES {
            return Err(format!("{owner} has more than {MAX_RANGES} reserved and extension ranges"));
        }
        ranges.sort_unstable();
        if ranges.iter().any(|(first, last)| first > last) {
            return Err(format!("{owner} has a range that ends before it starts"));
        }
        match ranges.windows(2).find(|pair| pair[0].1 >= pair[1].0) {
            Some(pair) => Err(format!("{owner} has ranges that overlap at {}", pair[1].0)),
            None => Ok(()),
        }
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn check_references(owner: &str, type_names: [&str; 2]) -> Result<(), String> {
    if type_names.iter().any(|name| name.len() > MAX_NAME_BYTES + 1) {
        return Err(format!("{owner} refers to a name longer than {MAX_NAME_BYTES} bytes"));
    }
    Ok(())
}

/// Checks that a map entry has a valid key and value. Confluent's Java serializer writes a map's entry out as a
/// message, with `option map_entry = true`.
fn check_map_entry(name: &str, message: &DescriptorProto) -> Result<(), String> {
    let sets_map_entry = |option: &UninterpretedOption| {
        option.identifier_value() == "true" && option.name.iter().all(|part| part.name_part == "map_entry")
    };
    let is_entry = message.options.as_ref().is_some_and(|options| options.map_entry())
        || options_of!(message).iter().any(sets_map_entry);
    let is_well_formed = matches!(&message.field[..], [key, value]
        if (key.number(), value.number()) == (1, 2)
            && key.label() != Label::Repeated
            && value.label() != Label::Repeated
            && key.type_name().is_empty()
            && !matches!(key.r#type(), Type::Double | Type::Float | Type::Bytes));
    if is_entry && !is_well_formed {
        return Err(format!("{name} is a map entry, but does not consist of a valid key and a value"));
    }
    Ok(())
}

/// Checks that a redefined options message agrees with the standard one. A schema may bring its own `descriptor.proto`,
/// and the pool then writes options by that definition but reads them by its built-in one.
fn check_options_message(name: &str, message: &DescriptorProto) -> Result<(), String> {
    let is_options = name.starts_with("google.protobuf.") && name.ends_with("Options");
    let Some(standard) = is_options.then(|| DescriptorPool::global().get_message_by_name(name)).flatten()
    else {
        return Ok(());
    };
    let agrees = |field: &FieldDescriptorProto| {
        standard.get_field(field.number() as u32).is_none_or(|known| {
            let known = known.field_descriptor_proto();
            let is_named = !field.type_name().is_empty();
            (field.name(), field.label()) == (known.name(), known.label())
                && if is_named {
                    known.type_name().ends_with(field.type_name())
                } else {
                    field.r#type == known.r#type
                }
        })
    };
    let is_free = |start: i32, end: i32| {
        !standard.fields().any(|known| (start..end).contains(&(known.number() as i32)))
    };
    if message.field.iter().all(agrees)
        && message.extension_range.iter().all(|range| is_free(range.start(), range.end()))
    {
        return Ok(());
    }
    Err(format!("{name} contradicts the standard message of that name"))
}

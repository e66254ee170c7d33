//! Renders a Protobuf message as JSON for people to read.

use std::io::{self, Write};

use prost_reflect::{DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::ser::{Formatter, Serializer};

const MAX_DEPTH: usize = 32;
/// The limit on the strings in the output, since field names make the text far longer than the payload.
const MAX_BYTES: usize = 4 << 20;
/// The limit on the input, since every two bytes of it can decode to a separate message.
const MAX_PAYLOAD_BYTES: usize = 256 * 1024;

pub(super) fn decode(message: MessageDescriptor, body: &[u8]) -> Result<String, String> {
    if body.len() > MAX_PAYLOAD_BYTES {
        return Err("it is too large to show".into());
    }
    let message = DynamicMessage::decode(message, body).map_err(|error| error.to_string())?;
    let mut serializer = Serializer::with_formatter(Vec::new(), BoundedFormatter::default());
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(false);
    message.serialize_with_options(&mut serializer, &options).map_err(|error| error.to_string())?;
    String::from_utf8(serializer.into_inner()).map_err(|error| error.to_string())
}

/// Limits the depth and the size of the JSON as it is written. An `Any` is decoded only at that point, so the decoder's
/// own depth limit does not stop one `Any` nested in another.
#[derive(Default)]
struct BoundedFormatter {
    depth: usize,
    text_bytes: usize,
}

impl Formatter for BoundedFormatter {
    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            Err(io::Error::other("it is too deep to show"))
        } else {
            out.write_all(b"{")
        }
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        out.write_all(b"}")
    }

    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        self.text_bytes += text.len();
        if self.text_bytes > MAX_BYTES {
            Err(io::Error::other("it is too large to show"))
        } else {
            out.write_all(text.as_bytes())
        }
    }
}

//! The files that a schema can import: its references, and those that a registry has built in and lists as none.

use prost_reflect::prost::Message as _;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::Error;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::limits;
use crate::engine::schema::codec::NamedText;
use crate::event::from_base64;

/// The name of the schema's own file, which the registry does not give.
pub const ROOT: &str = "registered-schema.proto";
const BOM: char = '\u{feff}';

const META: &str = "import 'google/protobuf/descriptor.proto';
    message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
    message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
    extend google.protobuf.FileOptions { Meta file_meta = 1088; }
    extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
    extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
    extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }";

/// Each file's folder is its package. Only what decides the bytes and the JSON is here.
#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 20] = [
    ("confluent/meta", META),
    ("confluent/type/decimal", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"),
    ("confluent/type/variant", "message Variant { bytes metadata = 1; bytes value = 2; }"),
    ("google/type/calendar_period", "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; FORTNIGHT = 3;
        MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7; }"),
    ("google/type/color", "import 'google/protobuf/wrappers.proto';
        message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }"),
    ("google/type/date", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/datetime", "import 'google/protobuf/duration.proto';
        message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6;
            int32 nanos = 7; oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
        message TimeZone { string id = 1; string version = 2; }"),
    ("google/type/dayofweek", "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4;
        FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"),
    ("google/type/decimal", "message Decimal { string value = 1; }"),
    ("google/type/expr", "message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }"),
    ("google/type/fraction", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    ("google/type/interval", "import 'google/protobuf/timestamp.proto';
        message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"),
    ("google/type/latlng", "message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/localized_text", "message LocalizedText { string text = 1; string language_code = 2; }"),
    ("google/type/money", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    ("google/type/month", "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6;
        JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }"),
    ("google/type/phone_number", "message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }
        oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }"),
    ("google/type/postal_address", "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;
        string postal_code = 4; string sorting_code = 5; string administrative_area = 6; string locality = 7; string sublocality = 8;
        repeated string address_lines = 9; repeated string recipients = 10; string organization = 11; }"),
    ("google/type/quaternion", "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"),
    ("google/type/timeofday", "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"),
];

pub struct SchemaFiles {
    files: Vec<File>,
    pub is_root_a_descriptor: bool,
}

impl SchemaFiles {
    pub fn new(text: &str, references: &[NamedText]) -> Result<Self, String> {
        let descriptor = descriptor_bytes(text);
        let mut files = vec![read(ROOT, text, descriptor.as_deref())?];
        for (name, text) in references {
            files.push(read(name, text, descriptor_bytes(text).as_deref())?);
        }
        Ok(Self { files, is_root_a_descriptor: descriptor.is_some() })
    }
}

impl FileResolver for SchemaFiles {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        if let Some(file) = self.files.iter().find(|file| file.name() == name) {
            return Ok(file.clone());
        }
        let built_in = BUILT_IN.iter().find(|(stem, _)| name.strip_suffix(".proto") == Some(stem));
        let Some((stem, body)) = built_in else { return GoogleFileResolver::new().open_file(name) };
        let package = stem.rsplit_once('/').unwrap_or_default().0.replace('/', ".");
        File::from_source(name, &format!("syntax = 'proto3'; package {package}; {body}"))
    }
}

fn read(name: &str, text: &str, descriptor: Option<&[u8]>) -> Result<File, String> {
    let mut file = match descriptor {
        Some(bytes) => FileDescriptorProto::decode(bytes).map_err(|error| error.to_string())?,
        None => File::from_source(name, text.trim_start_matches(BOM)).map_err(|error| format!("{error:?}"))?.into(),
    };
    // prost-reflect would go through all source locations for each option, and for each error.
    (file.name, file.source_code_info) = (None, None);
    limits::check(&file)?;
    Ok(File::from_file_descriptor_proto(FileDescriptorProto { name: Some(name.to_owned()), ..file }))
}

/// No `.proto` text is base64: it has spaces or semicolons.
fn descriptor_bytes(text: &str) -> Option<Vec<u8>> {
    from_base64(text.trim_start_matches(BOM).trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::schema::protobuf::ProtobufSchema;

    #[test]
    fn a_schema_with_very_many_errors_is_refused() {
        let text = format!("message A {{}} {}", "extend B { optional A a = 1; }".repeat(20_000));
        let files = SchemaFiles::new(&text, &[]).unwrap();
        assert!(files.files[0].file_descriptor_proto().source_code_info.is_none());
        assert!(ProtobufSchema::parse(&text, &[]).is_err_and(|error| error.contains("defined")));
    }

    #[test]
    fn all_built_in_files_can_be_imported_together() {
        let imports: String = BUILT_IN.iter().map(|(stem, _)| format!("import '{stem}.proto';")).collect();
        let message = "message A { confluent.type.Decimal d = 1 [(confluent.field_meta) = { tags: 'PII' }]; }";
        let schema = ProtobufSchema::parse(&format!("syntax = 'proto3'; {imports} {message}"), &[]).unwrap();
        assert!(schema.file.parent_pool().get_message_by_name("google.type.Money").is_some());
    }
}

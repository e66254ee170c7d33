use super::{Import, Incompatibility, InvalidPayload, InvalidSchema, Roles};

pub(crate) struct Schema(String);

impl Schema {
    pub fn compile(text: &str, _: &[Import<'_>]) -> Result<Self, InvalidSchema> {
        Ok(Self(text.into()))
    }
    pub fn canonical(&self) -> String {
        self.0.clone()
    }
    pub fn normalized(&self) -> String {
        self.0.clone()
    }
    pub fn faults_reading(&self, _: &Self, _: Roles) -> Vec<Incompatibility> {
        Vec::new()
    }
    pub fn check_payload(&self, _: &[u8]) -> Result<(), InvalidPayload> {
        Ok(())
    }
    pub fn serialized(&self) -> String {
        self.0.clone()
    }
    pub fn record_name(&self, _: &[u8]) -> Option<String> {
        None
    }
}

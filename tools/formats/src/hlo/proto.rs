//! The few fields of XLA's `hlo.proto` and `xla_data.proto` that say where an op was built.
//!
//! Names are declared as bytes, so that one that is not UTF-8 doesn't fail the whole module.

use prost::Message;

/// `HloProto` and `HloModuleProtoWithConfig` both begin like this.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Wrapper {
    #[prost(message, optional, tag = "1")]
    pub module: Option<Module>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Module {
    #[prost(bytes, tag = "1")]
    pub name: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    pub computations: Vec<Computation>,
    #[prost(int64, tag = "5")]
    pub id: i64,
    #[prost(int64, tag = "6")]
    pub entry_computation_id: i64,
    #[prost(message, optional, tag = "17")]
    pub stack_frame_index: Option<StackFrameIndex>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Computation {
    #[prost(message, repeated, tag = "2")]
    pub instructions: Vec<Instruction>,
    #[prost(int64, tag = "5")]
    pub id: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Instruction {
    #[prost(bytes, tag = "1")]
    pub name: Vec<u8>,
    #[prost(string, tag = "2")]
    pub opcode: String,
    #[prost(message, optional, tag = "7")]
    pub metadata: Option<OpMetadata>,
    #[prost(string, tag = "28")]
    pub custom_call_target: String,
    #[prost(int64, repeated, tag = "38")]
    pub called_computation_ids: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct OpMetadata {
    #[prost(bytes, tag = "2")]
    pub op_name: Vec<u8>,
    #[prost(bytes, tag = "3")]
    pub source_file: Vec<u8>,
    #[prost(int32, tag = "4")]
    pub source_line: i32,
    #[prost(int32, tag = "15")]
    pub stack_frame_id: i32,
}

/// Its IDs count from 1, and 0 means none.
#[derive(Clone, PartialEq, Message)]
pub(super) struct StackFrameIndex {
    #[prost(bytes, repeated, tag = "1")]
    pub file_names: Vec<Vec<u8>>,
    #[prost(bytes, repeated, tag = "2")]
    pub function_names: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "3")]
    pub file_locations: Vec<FileLocation>,
    #[prost(message, repeated, tag = "4")]
    pub stack_frames: Vec<StackFrame>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct FileLocation {
    #[prost(int32, tag = "1")]
    pub file_name_id: i32,
    #[prost(int32, tag = "2")]
    pub function_name_id: i32,
    #[prost(int32, tag = "3")]
    pub line: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct StackFrame {
    #[prost(int32, tag = "1")]
    pub file_location_id: i32,
    #[prost(int32, tag = "2")]
    pub parent_frame_id: i32,
}

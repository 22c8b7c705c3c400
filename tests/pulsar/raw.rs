//! A producer that writes whatever metadata it is given, for entries that no client makes on demand.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use prost::Message;
use pulsar::proto::base_command::Type;
use pulsar::proto::{BaseCommand, CommandConnect, CommandProducer, CommandSend, MessageMetadata};
use testkit::{PATIENCE, required_env};

pub struct RawProducer {
    socket: TcpStream,
    sequence_id: u64,
}

impl RawProducer {
    /// No look-up is needed, since the one broker has loaded the default namespace.
    pub fn open(topic: &str) -> Self {
        let socket =
            TcpStream::connect(required_env("TEST_PULSAR_URL").trim_start_matches("pulsar://")).expect("a socket");
        socket.set_read_timeout(Some(PATIENCE)).expect("a time limit");
        let mut producer = Self { socket, sequence_id: 0 };
        let connect = Some(CommandConnect { protocol_version: Some(19), ..Default::default() });
        producer.call(
            BaseCommand { r#type: Type::Connect.into(), connect, ..Default::default() },
            &[],
            Type::Connected,
        );
        let create = Some(CommandProducer { topic: topic.to_owned(), ..Default::default() });
        let create = BaseCommand { r#type: Type::Producer.into(), producer: create, ..Default::default() };
        producer.call(create, &[], Type::ProducerSuccess);
        producer
    }

    /// `more` is further protobuf fields of the metadata.
    pub fn send(&mut self, metadata: MessageMetadata, more: &[u8], payload: &[u8]) {
        self.sequence_id += 1;
        let publish_time = chrono::Utc::now().timestamp_millis() as u64;
        let metadata = MessageMetadata { sequence_id: self.sequence_id, publish_time, ..metadata }.encode_to_vec();
        let body = [&sized(&[&metadata, more].concat()), payload].concat();
        let body = [&[0x0e, 0x01][..], &crc32c::crc32c(&body).to_be_bytes(), &body].concat();
        let send = Some(CommandSend { sequence_id: self.sequence_id, ..Default::default() });
        self.call(BaseCommand { r#type: Type::Send.into(), send, ..Default::default() }, &body, Type::SendReceipt);
    }

    fn call(&mut self, command: BaseCommand, body: &[u8], expected: Type) {
        write_frame(&mut self.socket, &command, body).expect("the broker reads");
        let answer = read_command(&mut self.socket).expect("an answer");
        assert_eq!(answer.r#type(), expected, "{:?}", answer.error);
    }
}

pub fn write_frame(socket: &mut TcpStream, command: &BaseCommand, body: &[u8]) -> io::Result<()> {
    socket.write_all(&sized(&[&sized(&command.encode_to_vec()), body].concat()))
}

pub fn read_command(socket: &mut TcpStream) -> io::Result<BaseCommand> {
    let mut size = [0; 4];
    socket.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    socket.read_exact(&mut frame)?;
    Ok(BaseCommand::decode(&frame[4..])?)
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

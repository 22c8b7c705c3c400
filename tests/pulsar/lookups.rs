//! In a cluster, the URL's address only says where a topic is. A stand-in plays that part before the real broker.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use pulsar::proto::base_command::Type;
use pulsar::proto::command_lookup_topic_response::LookupType;
use pulsar::proto::{BaseCommand, CommandLookupTopicResponse, CommandPartitionedTopicMetadataResponse, ServerError};
use testkit::{expect_events, required_env, unique};

use crate::raw::{read_command, write_frame};
use crate::{gateway_with, publish, subscribe};

/// Gives the URL of a server that has no topics, and answers every look-up like this.
fn front_door(answer: CommandLookupTopicResponse) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let url = format!("pulsar://{}", listener.local_addr().expect("an address"));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || serve(client, &answer));
        }
    });
    url
}

fn serve(mut client: TcpStream, answer: &CommandLookupTopicResponse) -> io::Result<()> {
    loop {
        let (command, mut reply) = (read_command(&mut client)?, BaseCommand::default());
        let kind = match &command {
            BaseCommand { connect: Some(connect), .. } if connect.proxy_to_broker_url.is_some() => {
                assert_eq!(format!("pulsar://{}", connect.proxy_to_broker_url()), answer.broker_service_url());
                return pass_on(client, &command);
            }
            BaseCommand { connect: Some(_), .. } => {
                reply.connected = Some(Default::default());
                Type::Connected
            }
            BaseCommand { partition_metadata: Some(ask), .. } => {
                let none = CommandPartitionedTopicMetadataResponse { request_id: ask.request_id, ..Default::default() };
                reply.partition_metadata_response = Some(none);
                Type::PartitionedMetadataResponse
            }
            BaseCommand { lookup_topic: Some(ask), .. } => {
                let answer = CommandLookupTopicResponse { request_id: ask.request_id, ..answer.clone() };
                reply.lookup_topic_response = Some(answer);
                Type::LookupResponse
            }
            BaseCommand { ping: Some(_), .. } => Type::Pong,
            _ => return Ok(()),
        };
        write_frame(&mut client, &BaseCommand { r#type: kind.into(), ..reply }, &[])?;
    }
}

fn pass_on(mut client: TcpStream, connect: &BaseCommand) -> io::Result<()> {
    let mut broker = TcpStream::connect(required_env("TEST_PULSAR_URL").trim_start_matches("pulsar://"))?;
    write_frame(&mut broker, connect, &[])?;
    let (mut from_broker, mut to_client) = (broker.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from_broker, &mut to_client));
    let _ = io::copy(&mut client, &mut broker);
    broker.shutdown(Shutdown::Both)
}

fn expect_events_to_pass(url: &str) {
    let (gateway, topic) = (gateway_with(url, ""), unique("lookup"));
    gateway.wait_ready();
    let mut subscriber = subscribe(&gateway, &topic, "");
    publish(&gateway, &topic, 0..3);
    expect_events(&mut subscriber, 0..3);
}

#[test]
#[ignore = "needs Pulsar"]
fn a_redirect_is_followed_from_whichever_host_of_the_url_answers() {
    let url = front_door(CommandLookupTopicResponse {
        response: Some(LookupType::Redirect.into()),
        broker_service_url: Some(required_env("TEST_PULSAR_URL")),
        ..Default::default()
    });
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    expect_events_to_pass(&url.replace("://", &format!("://{},", silent.local_addr().unwrap())));
}

#[test]
#[ignore = "needs Pulsar"]
fn a_proxy_is_told_which_broker_to_reach() {
    // It never answers, so only the way through the proxy works.
    let unreachable = TcpListener::bind("127.0.0.1:0").unwrap();
    expect_events_to_pass(&front_door(CommandLookupTopicResponse {
        response: Some(LookupType::Connect.into()),
        broker_service_url: Some(format!("pulsar://{}", unreachable.local_addr().unwrap())),
        proxy_through_service_url: Some(true),
        ..Default::default()
    }));
}

#[test]
#[ignore = "needs Pulsar"]
fn a_failure_of_the_brokers_own_storage_is_worth_another_call() {
    for code in [ServerError::MetadataError, ServerError::PersistenceError, ServerError::UnknownError] {
        let (response, error) = (Some(LookupType::Failed.into()), Some(code.into()));
        let gateway =
            gateway_with(&front_door(CommandLookupTopicResponse { response, error, ..Default::default() }), "");
        gateway.wait_ready();
        let refusal = gateway.get("/events?topic=orders").send().expect_error(503, "connection_unavailable");
        assert!(refusal.contains(code.as_str_name()), "{refusal}");
    }
}

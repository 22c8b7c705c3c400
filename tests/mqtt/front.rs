//! Mosquitto behind a handshake that is another broker's.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

/// Gives the URL of a relay to `url` that passes each CONNECT and its CONNACK to `change`. It lasts as long as the tests.
pub fn with_connack(url: &str, change: fn(&[u8], &mut Vec<u8>)) -> String {
    let broker = url.trim_start_matches("mqtt://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("mqtt://{}", listener.local_addr().expect("a bound address"));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let broker = TcpStream::connect(&broker).expect("the broker listens");
            thread::spawn(move || relay(&client, &broker, change));
        }
    });
    url
}

/// Says in a CONNACK of version 5 that the broker has neither shared subscriptions nor wildcards.
pub fn lack_features(_connect: &[u8], connack: &mut Vec<u8>) {
    connack.extend([0x2A, 0, 0x28, 0]);
    // The lengths of the packet and of its properties.
    connack[1] += 4;
    connack[4] += 4;
}

fn relay(mut client: &TcpStream, mut broker: &TcpStream, change: fn(&[u8], &mut Vec<u8>)) -> io::Result<()> {
    let connect = short_packet(client)?;
    broker.write_all(&connect)?;
    let mut connack = short_packet(broker)?;
    change(&connect, &mut connack);
    client.write_all(&connack)?;
    thread::scope(|scope| {
        for (mut from, mut to) in [(client, broker), (broker, client)] {
            scope.spawn(move || {
                io::copy(&mut from, &mut to).ok();
                to.shutdown(Shutdown::Both)
            });
        }
    });
    Ok(())
}

fn short_packet(mut socket: &TcpStream) -> io::Result<Vec<u8>> {
    let mut packet = vec![0; 2];
    socket.read_exact(&mut packet)?;
    assert!(packet[1] < 0x80, "its length takes one byte");
    packet.resize(2 + usize::from(packet[1]), 0);
    socket.read_exact(&mut packet[2..])?;
    Ok(packet)
}

//! A persistent TCP connection that reads CRLF-terminated lines and length-prefixed payloads, which
//! is all that HTTP/1.1, RESP and NATS need. A client library for each protocol would use more CPU
//! than some of the servers under test.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const READ_BUFFER_BYTES: usize = 32 << 10;

pub struct Connection {
    socket: TcpStream,
    buffer: Vec<u8>,
    read_offset: usize,
}

impl Connection {
    pub async fn connect(address: &str) -> Result<Self> {
        let socket = TcpStream::connect(address).await.context(address.to_owned())?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, buffer: Vec::new(), read_offset: 0 })
    }

    pub async fn send(&mut self, request: &str) -> Result<()> {
        Ok(self.socket.write_all(request.as_bytes()).await?)
    }

    /// Reads the next line, and returns it without the CRLF.
    pub async fn read_line(&mut self) -> Result<&str> {
        loop {
            match memchr::memchr(b'\r', &self.buffer[self.read_offset..]) {
                Some(length) => return self.read_block(length).await,
                None => self.fill_buffer().await?,
            }
        }
    }

    /// Reads a line that must start with `prefix`, and returns the remainder.
    pub async fn expect_prefix(&mut self, prefix: &str) -> Result<&str> {
        let line = self.read_line().await?;
        line.strip_prefix(prefix).with_context(|| format!("expected {prefix:?}, got {line:?}"))
    }

    /// Reads `length` bytes and the CRLF that follows them, and returns the bytes without the CRLF.
    pub async fn read_block(&mut self, length: usize) -> Result<&str> {
        self.read_exact(length + 2)
            .await?
            .strip_suffix("\r\n")
            .context("a payload is not terminated by CRLF")
    }

    pub async fn read_exact(&mut self, length: usize) -> Result<&str> {
        while self.buffer.len() < self.read_offset + length {
            self.fill_buffer().await?;
        }
        self.read_offset += length;
        Ok(str::from_utf8(&self.buffer[self.read_offset - length..self.read_offset])?)
    }

    async fn fill_buffer(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.read_offset));
        self.buffer.reserve(READ_BUFFER_BYTES);
        ensure!(
            self.socket.read_buf(&mut self.buffer).await? > 0,
            "the server closed the connection"
        );
        Ok(())
    }
}

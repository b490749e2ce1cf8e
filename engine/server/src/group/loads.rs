//! Loads other data on the side, on a thread of its own, and then has it served.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use amber_commands::group::MEMBER_PROTOCOL;
use amber_commands::{Address, LoadedData};
use amber_disk::Mapping;
use amber_group::{Load, SNAPSHOT_FIELD, SnapshotPoint};
use amber_persist::LogReload;
use amber_resp::client::Client;
use amber_resp::sync::{Answer, Framing};
use bstr::ByteSlice;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::links::{call, explained, log_in, silence};
use super::{duties, holdings};
use crate::config::Config;
use crate::connection::Stream;
use crate::persistence::Driver;
use crate::replication::past_signs_of_life;
use crate::server::{Server, State};

/// How often a load that is due looks whether the log has come to rest.
const PAUSE: Duration = Duration::from_millis(5);
/// A leader that is making a snapshot sends a line feed every second.
const MIN_SILENCE: Duration = Duration::from_secs(5);

pub(super) fn keep_loading(
    server: &'static Server,
    driver: &'static Driver,
    runtime: &Handle,
) -> ! {
    loop {
        runtime.block_on(server.shared.group.has_load.notified());
        match driver.with_member(|member, keeper, _| member.next_load(keeper)) {
            Some(Load::Reload(reload)) => load_own_log(server, reload),
            Some(Load::Fetch(source)) => {
                if let Err(error) = fetch(server, &source, runtime) {
                    driver.with_member(|member, _, now| member.fail_fetch(&error.to_string(), now));
                }
            }
            None => std::thread::sleep(PAUSE),
        }
    }
}

fn load_own_log(server: &Server, reload: LogReload) {
    let mut staged =
        server.with_state(|state| crate::persistence::replayer_for(&state.engine.data()));
    let log = reload.run(&mut staged).map_err(|refusal| refusal.to_string());
    let log = log.and_then(|log| log.ok_or("it is no longer a member's".into()));
    serve(server, |State { engine, host }| {
        host.persistence.loaded().finish_reload(engine.data(), staged, log)
    });
}

fn fetch(
    server: &'static Server,
    source: &Address,
    runtime: &Handle,
) -> Result<(), Box<dyn Error>> {
    tracing::info!("Fetching a snapshot from the leader, {source}");
    let config = server.with_state(|state| state.host.config.clone());
    let snapshot = download(source, &config, runtime)?;
    let point = amber_replay::header_of(&snapshot)
        .get(SNAPSHOT_FIELD.as_bytes())
        .and_then(|text| SnapshotPoint::parse(text));
    let point = point.ok_or_else(|| format!("{source} no longer leads"))?;
    let mut replacement = server
        .with_state(|State { engine, host }| host.persistence.loaded().replacement(&engine.data()));
    replacement.load(&snapshot)?;
    drop(snapshot);
    replacement.write_base()?;
    serve(server, |State { engine, host }| {
        host.persistence.loaded().install_snapshot(engine.data(), replacement, &point)
    });
    Ok(())
}

fn serve(server: &Server, adopt: impl FnOnce(&mut State) -> Option<LoadedData>) {
    server.with_state(|state| {
        if let Some(loaded) = adopt(state) {
            state.engine.core().serve(loaded);
            let holdings = holdings(&state.engine.data());
            state.host.persistence.with_member(|member, _, _| member.note_holdings(holdings));
        }
    });
    duties::attend(server);
}

/// The file has no name, so it cannot be left behind.
fn download(source: &Address, config: &Config, runtime: &Handle) -> io::Result<Mapping> {
    let max_silence = MIN_SILENCE.max(config.group.timeout());
    let greeting = async {
        let mut stream = log_in(source, config).await?;
        let options = ["REPLCONF", "capa", "eof", "capa", MEMBER_PROTOCOL, "rdb-only", "1"];
        call(&mut stream, &options).await?.map_err(explained)?;
        io::Result::Ok(stream.into_inner())
    };
    let stream = runtime
        .block_on(async { timeout(max_silence, greeting).await })
        .map_err(|_| silence())??;
    let mut client = Client::new(Blocking { stream, runtime, max_silence });
    client.queue(&["PSYNC", "?", "-1"]);
    client.flush()?;
    let input: &mut BufReader<_> = client.stream();
    if let Answer::Refused(error) = past_signs_of_life(input, Answer::read)? {
        return Err(io::Error::other(format!("it refuses PSYNC: {:.200}", error.to_str_lossy())));
    }
    let mut file = tempfile::tempfile_in(&config.layout.folder)?;
    io::copy(
        &mut past_signs_of_life(input, Framing::read)?.open(input as &mut dyn BufRead),
        &mut file,
    )?;
    Mapping::of(&file)
}

struct Blocking<'a> {
    stream: Stream,
    runtime: &'a Handle,
    max_silence: Duration,
}

impl Blocking<'_> {
    fn run<T>(&mut self, work: impl AsyncFnOnce(&mut Stream) -> io::Result<T>) -> io::Result<T> {
        self.runtime
            .block_on(async { timeout(self.max_silence, work(&mut self.stream)).await })
            .map_err(|_| silence())?
    }
}

impl Read for Blocking<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.run(async |stream| stream.read(buffer).await)
    }
}

impl io::Write for Blocking<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.run(async |stream| stream.write(bytes).await)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.run(async |stream| stream.flush().await)
    }
}

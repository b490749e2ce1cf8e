//! A headless Chromium, driven over the DevTools protocol, so that keys and clicks are real ones.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use amberkv_tests::{HANG_TIMEOUT, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --remote-debugging-pipe";

pub(crate) struct Browser {
    process: Child,
    pipe: BufReader<UnixStream>,
    last_id: u64,
    session: Option<String>,
    _profile: TempDir,
}

impl Browser {
    /// Every page that it loads runs `script` first.
    pub(crate) fn start(script: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
        // Chromium's sandbox refuses root.
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        // Chromium reads commands from descriptor 3, and answers on 4.
        let process = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4<&0 </dev/null"#, "sh"])
            .args(FLAGS.split_whitespace())
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .env("TMPDIR", profile.path())
            .stdin(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let pipe = BufReader::new(ours);
        let mut browser = Self { process, pipe, last_id: 0, session: None, _profile: profile };
        let clipboard = ["clipboardReadWrite", "clipboardSanitizedWrite"];
        browser.call("Browser.grantPermissions", json!({"permissions": clipboard}));
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        let attached = browser.call("Target.attachToTarget", attach);
        browser.session = attached["sessionId"].as_str().map(String::from);
        for domain in ["Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.call("Page.addScriptToEvaluateOnNewDocument", json!({"source": script}));
        browser
    }

    pub(crate) fn resize(&mut self, width: u32) {
        let size = json!({"width": width, "height": 850, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.wait_for("innerWidth", json!(width));
        self.see("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    }

    pub(crate) fn open(&mut self, url: &str) {
        self.load("Page.navigate", json!({"url": url}));
    }

    pub(crate) fn reload(&mut self) {
        self.load("Page.reload", json!({}));
    }

    fn load(&mut self, method: &str, params: Value) {
        self.see("window.isOldPage = true");
        self.call(method, params);
        self.wait_for("!window.isOldPage && document.readyState", json!("complete"));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub(crate) fn see(&mut self, expression: &str) -> Value {
        self.evaluate(expression).unwrap_or_else(|error| panic!("{expression}: {error}"))
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, expression: &str, want: Value) {
        // An expression fails while one page gives way to the next.
        wait_until(&format!("{expression} is {want}"), || {
            self.evaluate(expression).is_ok_and(|value| value == want)
        });
    }

    pub(crate) fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "ArrowDown" => (40, ""),
            _ => panic!("no code is known for the key {key}"),
        };
        for step in ["keyDown", "keyUp"] {
            let event =
                json!({"type": step, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Clicks in the middle of the first element that matches.
    #[track_caller]
    pub(crate) fn click(&mut self, selector: &str) {
        let middle = self.see(&format!(
            "{{ const target = document.querySelector({});
                target.scrollIntoView({{ block: 'center' }});
                const box = target.getBoundingClientRect();
                [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector)
        ));
        for step in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": step, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    fn evaluate(&mut self, expression: &str) -> Result<Value, Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.try_call("Runtime.evaluate", params)?;
        match answer.get("exceptionDetails") {
            Some(thrown) => Err(thrown.clone()),
            None => Ok(answer["result"]["value"].take()),
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = json!(session);
        }
        self.pipe.get_mut().write_all(format!("{request}\0").as_bytes()).expect("chromium runs");
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                return message.get("error").cloned().map_or(Ok(message["result"].take()), Err);
            }
            let is_error = message["method"] == "Runtime.exceptionThrown"
                || message["method"] == "Page.javascriptDialogOpening"
                || message["params"]["entry"]["level"] == "error";
            assert!(!is_error, "the page has an error: {message}");
        }
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.pipe.read_until(0, &mut message).expect("chromium answers");
        assert_eq!(message.pop(), Some(0), "chromium is not installed, or has ended");
        serde_json::from_slice(&message).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Its other processes end with it.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

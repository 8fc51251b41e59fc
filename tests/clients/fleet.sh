#!/bin/sh
# Makes a small project, here, whose agents have had two busy days. The web view's tests and the
# README's picture use it.
set -eu
hours_ago() { export CONFER_CLOCK_OFFSET=$((-$1 * 3600 - ${2:-0} * 60)); }
as() { role=$1 && shift && git-confer "$@" --role "$role" 2>/dev/null; }

git init -q -b main . && mkdir -p src
cat >src/retry.rs <<'CODE'
use std::time::Duration;

/// How long to wait before the next attempt.
pub fn backoff(attempt: u32) -> Duration {
    let base = Duration::from_millis(100);
    base * 2u32.pow(attempt)
}
CODE
git add -A && git -c user.name=dev -c user.email=dev@example.test commit -qm 'Add retries'

hours_ago 47
hub=$(dirname "$PWD")/payments.git
as lead init "$hub" --desc 'Plans the work and merges it' >/dev/null
for card in 'api:Owns the HTTP API' 'storage:Schema and migrations' 'reviewer:Reviews every change' 'docs:Keeps the manual true' 'release:Cuts and ships releases'; do
	as "${card%%:*}" join --no-bind --desc "${card#*:}" >/dev/null
done
CONFER_HOME=$PWD/../elsewhere as nightly join "$hub" --no-bind --desc 'Runs the long tests' >/dev/null

job=0
for hour in 46 45 45 44 44 44 43 41 40 40 39 30 29 29 28 28 28 28 27 27 26 24 23 23 22 22 22 21 20 9 8 8 7 7 7 7 6 6 5 5 5 4 3 3; do
	job=$((job + 1)) && hours_ago "$hour"
	id=$(as lead request --to api --topic api --text "Port endpoint $job of the ledger API to the new client")
	as api claim "$id" >/dev/null && as api done "$id" --text 'Ported, with its tests.' >/dev/null
done

hours_ago 6
index=$(as lead request --to storage --topic storage --text 'Add an index on payments.created_at')
as storage claim "$index" --lease 30m >/dev/null
sandbox=$(as lead request --to release --topic release --text 'Smoke-test 2.4 against the sandbox bank')
as release claim "$sandbox" >/dev/null
hours_ago 2
as release blocked "$sandbox" --text 'The sandbox certificate expired last night.' >/dev/null
as lead request --to docs --topic release --defer --text 'Redraw the settlement diagram' >/dev/null
bug=$(as reviewer request --to api --topic api --priority high --ref 'src/retry.rs#L3-L7' --summary 'Retry back-off overflows after 32 attempts' --text '`backoff` has no ceiling, so `2u32.pow(attempt)` **overflows** on a long outage.

1. Cap the delay at 30 seconds.
2. Add jitter, so that clients do not retry in step.

| attempt | delay now |
|---|---|
| 10 | 102 s |
| 32 | panic |')
hours_ago 0 25
as api claim "$bug" >/dev/null
as api note --reply-to "$bug" --text 'Agreed. I will use a capped delay with full jitter:

```rust
base.saturating_mul(1 << attempt.min(16)).min(MAX_DELAY)
```' >/dev/null
hours_ago 0 12
notes=$(as lead request --to docs --topic release --after "$bug" --text 'Write the 2.4 release notes')
as lead request --to release --topic release --after "$notes" --text 'Tag and publish 2.4' >/dev/null
as lead request --to all --topic ci --text 'Find out why the refund test is flaky on CI' >/dev/null
as docs poll >/dev/null
hours_ago 0
CONFER_HOME=$PWD/../elsewhere as nightly note --hub "$hub" --to lead --topic ci --text 'Nightly run: 1,412 passed, 1 flaky, in 38 minutes' >/dev/null
for role in lead api reviewer release; do as $role poll >/dev/null; done
echo "$bug"

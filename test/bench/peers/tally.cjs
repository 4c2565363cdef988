// The no-op handler that every contender calls. It counts, and reports on standard output once the calls pause.
const REPORT_AFTER_MS = 10;

/** The machine's monotonic clock, which all processes share. */
const now = () => Number(process.hrtime.bigint()) / 1e6;

const tally = { calls: 0, beganAt: now(), firstCalledAt: 0, calledAt: 0, last: '' };
let reporting;

function report() {
  reporting = undefined;
  console.log(JSON.stringify({ tally }));
}

exports.count = (object) => {
  tally.last = object.metadata.name;
  tally.calls += 1;
  tally.calledAt = now();
  tally.firstCalledAt ||= tally.calledAt;
  reporting ??= setTimeout(report, REPORT_AFTER_MS);
};

// Turns the columns of report/html/columns.py into rows, and finds the row at an address.

const UNREMARKABLE = new Set(["same", "in step", "passed"]);
export const remarkable = (row) => !UNREMARKABLE.has(row.status);

// The op that stands for a row: B's, or A's where B has none.
export const mainOp = (row) => row.ops.findLast(Boolean);

function summed(differences) {
  let sum = 0;
  return differences.map((difference) => {
    sum += difference;
    return sum;
  });
}

// A process is unpacked when it is first needed. The keys are those of op_key in report/html/sequence.py.
export function rowsOf(data, process) {
  if (process.rows) return process.rows;
  const at = summed(process.at);
  const sides = process.sides.map(({ number, launch, name, lines }, side) => {
    const launches = summed(launch);
    return summed(number).map((op, place) => {
      const named = data.names[name[place]];
      const own = named?.kind === "launch" ? launches[place] : null;
      return op ? { side, number: op, launch: own, name: named, lines: data.lines[lines[place]] } : null;
    });
  });
  process.rows = at.map((launch, place) => {
    const ops = sides.map((side) => side[place]);
    const op = ops.findLast(Boolean);
    return {
      process,
      place,
      ops,
      key: `p${process.place}-${"ab"[op.side]}${op.number}`,
      name: data.names[process.stepNames[place]] ?? op.name,
      range: data.ranges[process.range[place]],
      at: ops[process.side]?.launch ? launch : launch + 0.5,
      status: data.statuses[process.status[place]],
      concern: process.status[place],
      error: process.error[place],
      inherited: process.inherited[place],
      own: Boolean(process.own[place]),
      partner: process.partner[place],
      grounds: process.allGrounds[process.grounds[place]],
    };
  });
  const firstInModule = process.rows.findIndex(({ name }) => name.module);
  for (const row of process.rows) row.early = row.place < firstInModule;
  for (const row of process.rows.filter(({ place }) => process.step[place])) {
    row.step = process.rows[row.place + process.step[row.place]];
    row.step.members ??= [];
    row.step.members.push(row);
  }
  return process.rows;
}

// Stands in for an op that the page has no room for. `unit` is "op" or "launch".
export function leftOut(process, side, unit, number) {
  const stretch = process.skipped.find(({ sides }) => sides[side]?.[unit][0] <= number && number <= sides[side][unit][1]);
  if (!stretch) return undefined;
  const key = `p${process.place}-${"ab"[side]}${unit === "launch" ? "-launch" : ""}${number}`;
  return { process, key, place: stretch.before - 0.5, side, unit, number, stretch };
}

// An address is "p0" for a process, "p0-b17" for op 17 of its run B, or "p0-b-launch5" for a launch.
// The result has `ops` if it is a row, `stretch` if it was left out, and `unknown` if there is no such op.
export function locate(data, address) {
  const [, place, run, byLaunch, digits] = /^p(\d+)(?:-([ab])(-launch)?(\d+))?$/.exec(address || `p${data.opening}`) ?? [];
  const process = data.processes[place];
  if (!process) return { process: data.processes[data.opening], key: address, unknown: address };
  if (!run) return process.opening ? locate(data, process.opening) : { process, key: `p${place}` };
  const [side, number] = ["ab".indexOf(run), Number(digits)];
  const row = rowsOf(data, process).find(({ ops }) => ops[side]?.[byLaunch ? "launch" : "number"] === number);
  return row ?? leftOut(process, side, byLaunch ? "launch" : "op", number) ?? { process, key: address, unknown: address };
}

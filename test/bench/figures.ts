// Rounds, medians, and how they are printed.
export type Samples = Record<string, number[]>;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

/** Each contender has one turn a round, and each round begins with the next, so that drift meets all alike. */
export async function alternate<T>(rounds: number, contenders: Record<string, () => Promise<T>>) {
  const names = Object.keys(contenders);
  const results = Object.fromEntries(names.map((name): [string, T[]] => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const place of names.keys()) {
      const name = names[(round + place) % names.length]!;
      results[name]!.push(await contenders[name]!());
    }
  }
  return results;
}

export function pick<T>(results: Record<string, T[]>, figure: (result: T) => number): Samples {
  return Object.fromEntries(Object.entries(results).map(([name, all]) => [name, all.map(figure)]));
}

const format = (value: number) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

/** Prints each contender's median and range, and returns the medians. */
export function show(title: string, samples: Samples): Record<string, number> {
  console.log(`\n${title}`);
  const medians = Object.entries(samples).map(([name, values]): [string, number] => {
    const range = values.length > 1 ? `(${format(Math.min(...values))} to ${format(Math.max(...values))})` : '';
    console.log(`  ${name.padEnd(32)}${format(median(values)).padStart(9)}  ${range}`);
    return [name, median(values)];
  });
  return Object.fromEntries(medians);
}

/** A missed target makes the benchmark end with status 1. */
export function judge(what: string, value: number, target: { atLeast: number } | { atMost: number }): void {
  const met = 'atLeast' in target ? value >= target.atLeast : value <= target.atMost;
  const wanted = 'atLeast' in target ? `at least ${target.atLeast}` : `at most ${target.atMost}`;
  console.log(`  ${what}: ${format(value)} (target: ${wanted}, ${met ? 'met' : 'MISSED'})`);
  if (!met) process.exitCode = 1;
}

// Makes a script's time and randomness a function of its journal.

export interface Clock { now: number }

export function installClock(start: number): Clock {
  const clock = { now: start };
  const Native = Date;
  function Recorded(...parts: unknown[]): unknown {
    if (!new.target) return new Native(clock.now).toString();
    return Reflect.construct(Native, parts.length ? parts : [clock.now], new.target);
  }
  Object.defineProperty(Recorded, "name", { value: "Date" });
  Object.assign(Recorded, { prototype: Native.prototype, now: () => clock.now, parse: Native.parse, UTC: Native.UTC });
  Object.defineProperty(Native.prototype, "constructor", { value: Recorded });
  Reflect.set(globalThis, "Date", Recorded);
  // Each of these tells the time, or when memory was collected.
  for (const name of ["performance", "WeakRef", "FinalizationRegistry", "Atomics", "SharedArrayBuffer"]) {
    Reflect.deleteProperty(globalThis, name);
  }
  return clock;
}

/** Stored runs replay this sequence, so it can never change. It hashes a counter with 32 hex digits of seed. */
export function installRandom(seed: string): void {
  const keys = [0, 8, 16, 24].map((at) => parseInt(seed.slice(at, at + 8), 16));
  let counter = 0;
  const word = (): number => {
    let bits = ++counter;
    for (const key of keys) {
      bits = Math.imul(bits ^ key, 0x9e3779b1);
      bits ^= bits >>> 15;
    }
    return bits >>> 0;
  };
  Math.random = () => ((word() >>> 5) * 2 ** 26 + (word() >>> 6)) / 2 ** 53;
}

// Queues between a script's branches. They live wholly in the sandbox.

import { failure, type Wire } from "./wire.ts";

/** An array's `shift` moves every item, which would make a long queue take quadratic time. */
class Queue<T> {
  private back: T[] = [];
  private front: T[] = [];

  get length(): number {
    return this.back.length + this.front.length;
  }

  push(item: T): void {
    this.back.push(item);
  }

  shift(): T | undefined {
    if (!this.front.length) [this.front, this.back] = [this.back.reverse(), this.front];
    return this.front.pop();
  }
}

export function channels(wire: Wire): { channel: typeof channel; awaited(): string[] } {
  const blocked = new Set<{ name: string }>();

  function open<T>(name?: string): Channel<T> {
    wire.here();
    const label = { name: name === undefined ? "(unnamed)" : String(name) };
    const items = new Queue<T>();
    const receivers = new Queue<(next: IteratorResult<T>) => void>();
    let closed = false;

    const next = (): Promise<IteratorResult<T>> => {
      if (items.length) return Promise.resolve({ done: false, value: items.shift() as T });
      if (closed) return Promise.resolve({ done: true, value: undefined });
      blocked.add(label);
      return new Promise((resolve) => receivers.push(resolve));
    };

    return {
      send(item) {
        const where = wire.here();
        if (closed) {
          const message = `Channel "${label.name}" is closed. Close it only after the last send.`;
          throw failure({ code: "ChannelClosed", message }, where);
        }
        const receiver = receivers.shift();
        if (!receivers.length) blocked.delete(label);
        if (receiver) receiver({ done: false, value: item });
        else items.push(item);
      },
      close() {
        wire.here();
        closed = true;
        blocked.delete(label);
        while (receivers.length) receivers.shift()?.({ done: true, value: undefined });
      },
      [Symbol.asyncIterator]: () => ({ next }),
    };
  }

  return { channel: open, awaited: () => [...blocked].map((label) => label.name) };
}

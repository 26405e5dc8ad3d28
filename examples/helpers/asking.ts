// Helpers that any workflow can import. A generic one takes its result type as a `Schema<T>`.

export interface Poll<T> {
  /** The commonest answer. */
  answer: T;
  votes: number;
  /** How many agents answered at all. */
  of: number;
}

/** Puts one question to several agents that cannot see each other. Null if none of them answers. */
export async function poll<T>(name: string, question: string, schema: Schema<T>, voters = 3): Promise<Poll<T> | null> {
  const asked = Array.from({ length: voters }, (_, i) => agent(`${name}-${i + 1}`, { tools: "readonly" }).ask(question, { schema }));
  const answers = (await Promise.allSettled(asked)).flatMap((one) => (one.status === "fulfilled" ? [one.value] : []));
  const [commonest] = [...Map.groupBy(answers, (answer) => JSON.stringify(answer)).values()].sort((a, b) => b.length - a.length);
  return commonest ? { answer: commonest[0], votes: commonest.length, of: answers.length } : null;
}

/* workflow
description: Gives each unassigned ticket to a team. It needs the functions of service.py.
*/
type Team = NonNullable<host.Ticket["team"]>;

const tickets = await host.unassigned();
return Promise.all(
  tickets.map(async ({ id, text }) => {
    const router = agent(`route-${id}`, { tools: "none", uses: ["similar"] });
    const team = await router.ask<Team>(`Which team should take this ticket? See where similar ones went.\n\n${text}`);
    await host.assign({ id, team });
    return { id, team };
  }),
);

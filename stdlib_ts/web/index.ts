// The entry point of the browser view.

import { h, render } from "preact";
import { App } from "./app.tsx";

render(h(App, {}), document.getElementById("app") as HTMLElement);

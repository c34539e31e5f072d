// The page that `edit` serves: the viewer's parts, and those that need the server.

import { settleSizes, startArguments } from "./editing/arguments.js";
import { startBuilding } from "./editing/building.js";
import { startDebugging } from "./editing/debugging.js";
import { startFields } from "./editing/fields.js";
import { startHistory } from "./editing/history.js";
import { startSteps } from "./editing/offers.js";
import { offerLeftovers, startRecovering } from "./editing/recovering.js";
import { startFollowingRenames } from "./editing/renames.js";
import { startRetyping } from "./editing/retyping.js";
import { startRunning } from "./editing/running.js";
import { startSaving } from "./editing/saving.js";
import { keepFresh, loadProgram, startServer } from "./editing/server.js";
import { startComparing } from "./editing/versions.js";
import { startWiring } from "./editing/wiring.js";
import { startPage } from "./viewing/page.js";
import { state, watch } from "./viewing/state.js";

const SMALL_ENOUGH_TO_COUNT = 500; // Elements. A larger program is counted only for an overlay.

state.setup = startPage();
startArguments();
startFollowingRenames();
startServer();
startSaving();
startRecovering();
startFields();
startSteps();
startHistory();
startBuilding();
startWiring();
startRetyping();
startRunning();
startDebugging();
startComparing();

const needsCosts = () => !["", "time"].includes(state.overlayName) || state.elements.root.size < SMALL_ENOUGH_TO_COUNT;
const needsSizes = () => state.status && (needsCosts() || state.tabs.right === "Run");
watch(["shown", "overlayName", "symbols", "tabs"], () => needsSizes() && settleSizes());
watch(["shown", "overlayName"], keepFresh("costs", "Counting", needsCosts));
watch(
  ["shown", "tabs"],
  keepFresh("code", "Generating code", () => state.tabs.listing === "Code"),
);
loadProgram().then(offerLeftovers);

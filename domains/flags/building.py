"""The floor plan, and lookup tables by cell index. A cell's index is x + COLUMNS · y, with y pointing down."""

import numpy as np

#: "#" is a wall, "A" to "F" are the flags, "1" and "2" the agents' start cells, and "X" is the exit.
FLOOR_PLAN = (
    "################",
    "#A...#...B#...C#",
    "#....#....#....#",
    "#.........#....#",
    "####.###.###.###",
    "#....#....#....#",
    "#.1..#.X.....2.#",
    "#....#....#....#",
    "#D...#...E#...F#",
    "################",
)
COLUMNS, ROWS = len(FLOOR_PLAN[0]), len(FLOOR_PLAN)
AGENT_COUNT, FLAG_COUNT, ROOM_COUNT = 2, 6, 6
_SYMBOLS = np.array(list("".join(FLOOR_PLAN)))
#: (cells,) 0 for a wall, else 1.
FREE = (_SYMBOLS != "#").astype(np.float32)
#: (cells,) 2**k in the cell of flag k, else 0. A set of flags is a bitmask, stored as a float.
FLAG_BITS = np.array([2 ** "ABCDEF".index(symbol) if symbol in "ABCDEF" else 0 for symbol in _SYMBOLS], np.float32)
#: The cell index of the exit.
EXIT = int(np.flatnonzero(_SYMBOLS == "X")[0])
#: (agents, 2) x and y.
START_POSITIONS = np.array(
    [divmod(int(np.flatnonzero(symbol == _SYMBOLS)[0]), COLUMNS)[::-1] for symbol in "12"], np.float32
)
#: The change of x and of y under each action: up, down, left, right.
MOVE_X, MOVE_Y = np.array([[0, 0, -1, 1], [-1, 1, 0, 0]], np.float32)

#: (cells,) the index of each cell's room. A doorway belongs to the room to its left, or above it.
CELL_ROOMS = np.array([(x > 5) + (x > 10) + 3 * (y > 4) for y in range(ROWS) for x in range(COLUMNS)], np.float32)
#: The pairs of rooms that a door connects, in both orders.
DOORS = sorted(
    {
        (int(CELL_ROOMS[cell]), int(CELL_ROOMS[cell + offset]))
        for cell in np.flatnonzero(FREE)
        for offset in (1, -1, COLUMNS, -COLUMNS)
        if FREE[cell + offset] and CELL_ROOMS[cell] != CELL_ROOMS[cell + offset]
    }
)
FLAG_ROOMS = [int(CELL_ROOMS[2**flag == FLAG_BITS][0]) for flag in range(FLAG_COUNT)]
START_ROOMS = [int(CELL_ROOMS[int(x + COLUMNS * y)]) for x, y in START_POSITIONS]
EXIT_ROOM = int(CELL_ROOMS[EXIT])

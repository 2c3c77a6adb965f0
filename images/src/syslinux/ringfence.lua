-- Starts Ringfence from a stick or a CD on a BIOS, with ringfence.toml and any sets as its initrd.
-- The image cannot read the disk there, so this script tells it what is missing or misnamed.

local lfs = require "lfs"
local syslinux = require "syslinux"

local FILE = "/ringfence.toml"
local SETS = "/ringfence.sets"
local SEARCH_DEPTH = 3
-- syslinux takes an empty file on FAT for the root folder: it has that size, and gives no bytes.
local ROOT_FOLDER_SIZE = 32 * 512
local TEXT_ENDINGS = { [""] = true, txt = true, rtf = true, tml = true, cfg = true, conf = true, ini = true }

-- string.find misses plain text in syslinux's Lua, so string.match is used throughout.
local function is_lookalike(name)
  local stem, ending = name:match("^(.*)%.(.-)$")
  stem, ending = stem or name, ending or ""
  return not name:match("^%._")
    and (name:match("toml") or ending == "tom" or stem:match("ringfence") and TEXT_ENDINGS[ending])
end

local function is_searched(name)
  return not name:match("^[.$]") and name ~= "loader"
end

local function find_lookalike(folder, depth)
  for name in lfs.dir(folder) do
    local path = folder .. name
    if lfs.attributes(path, "mode") == "directory" then
      local found = depth > 0 and is_searched(name:lower()) and find_lookalike(path .. "/", depth - 1)
      if found then
        return found
      end
    elseif is_lookalike(name:lower()) and path:lower() ~= FILE then
      return path
    end
  end
end

-- Returns "absent", which stands for empty too, or "readable" or "unreadable".
local function examine(path)
  local size = lfs.attributes(path, "size")
  if not size or size == 0 then
    return "absent"
  end
  local file = assert(io.open(path))
  local text = file:read("*a") or ""
  file:close()
  if #text == size then
    return "readable"
  end
  return #text == 0 and size == ROOT_FOLDER_SIZE and "absent" or "unreadable"
end

-- The image checks the sets itself, so only their start is read here.
local function has_sets()
  local file = lfs.attributes(SETS, "size") and io.open(SETS)
  local start = file and file:read(1)
  if file then
    file:close()
  end
  return start
end

-- A file's name must stay one word of the command line, whatever it holds.
local function as_word(path)
  return (path:gsub("[^%w/._~-]", function(character)
    return ("%%%02X"):format(character:byte())
  end))
end

local function report()
  local state = examine(FILE)
  local listed, other = pcall(find_lookalike, "/", SEARCH_DEPTH)
  if state == "readable" then
    local files = has_sets() and FILE .. "," .. SETS or FILE
    return "initrd=" .. files .. (listed and other and " lookalike:" .. as_word(other) or "")
  elseif state == "unreadable" or not listed then
    return "unreadable=" .. FILE
  end
  -- Sets without their configuration show that the box was meant to filter.
  return other and "lookalike=" .. as_word(other) or has_sets() and "initrd=" .. SETS or ""
end

local words = table.concat(arg, " ")
syslinux.run_command("image " .. words .. " " .. (words:match("initrd=") and "" or report()))

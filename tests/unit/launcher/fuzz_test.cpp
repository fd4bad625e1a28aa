// A short seeded run of the fuzz target, on valid inputs with a few bytes changed.
#include <gtest/gtest.h>

#include <random>

#include "fuzz/launch_parsers.cpp"

TEST(Parsers, SurviveDamagedInput) {
  const launcher::Plan plan{
      .programs = {{3, {"a", "b"}}, {2, {"c"}}}, .hosts = {"x", "y"}, .placement = {5, {{0, 2, 2}}}};
  std::string messages;
  for (const char* data : {"", "some output\n"})
    launcher::Encoder{messages}(launcher::Message{launcher::Kind::output, 1, 2, 1, data});
  const std::string seeds[] = {
      launcher::encode_plan(plan),
      messages,
      "cmd=accepted size=17 value=00ff placement=(vector,(0,2,4),(2,1,3))\ncmd=x size=1\n",
      "a:4\r\n[::1]:2 # x\nb slots=2\n",
      "n[01-12,7]x[1],m",
      "rank 1=a slot=0:1-2,4\nrank 0=+n1 /* x */\n",
      "1,(0,2,3)",
      launcher::SlotGrant{{"a"}, {2}, {0}, {22}}.encode()};
  EXPECT_EQ(launcher::encode_plan(launcher::decode_plan(seeds[0])), seeds[0]);

  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    std::string input = seeds[trial % std::size(seeds)];
    for (auto changes = 1 + random() % 3; changes > 0 && !input.empty(); --changes) {
      const char byte = random() % 2 ? input[random() % input.size()] : static_cast<char>(random());
      input.replace(random() % input.size(), random() % 2, random() % 2, byte);
    }
    EXPECT_EQ(LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(input.data()), input.size()), 0);
  }
}

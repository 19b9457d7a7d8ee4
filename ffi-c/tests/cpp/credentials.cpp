#include <atomic>
#include <cstddef>
#include <thread>

#include "throws.hpp"

using namespace floodweir;
using namespace std::chrono_literals;

static const std::vector<Field> patient{{"timeout", "60s"}, {"startup-wait", "60s"}};

static std::string outage_with(const CredentialsProvider &provider) {
    Fleet fleet(redis_url(), patient, provider);
    std::string lines;
    fleet.drain_events([&](const Event &event) { lines += event.line; });
    return lines;
}

static void a_fleet_logs_in_with_what_the_provider_gives() {
    auto as = [](const char *user) {
        return CredentialsProvider([=](Credentials credentials) {
            credentials.set("username", user);
            credentials.set("password", "any");
        });
    };
    CHECK(Fleet(redis_url(), patient, as("default")).wait_connected(60s));
    CHECK_HAS(outage_with(as("stranger")).c_str(), "WRONGPASS");
}

static void an_exception_or_a_wrong_name_is_the_cause_of_an_outage() {
    CredentialsProvider sealed(
        [](Credentials) { throw std::runtime_error("the vault is sealed"); });
    CHECK_HAS(outage_with(sealed).c_str(), "the vault is sealed");
    CredentialsProvider misspelt([](Credentials credentials) { credentials.set("pasword", "x"); });
    CHECK_HAS(outage_with(misspelt).c_str(), "must be one of");
}

static void rules_keep_the_callback_until_they_are_freed() {
    auto calls = std::make_shared<std::atomic<int>>(0);
    auto yaml = std::string("floodweir: {redis: {startup-wait: 60s, url: '") + redis_url() + "'}}";
    {
        auto provider = std::make_optional<CredentialsProvider>([calls](Credentials) { ++*calls; });
        auto rules = Rules::from_yaml(yaml, nullptr, &*provider);
        provider.reset();
        CHECK(*calls > 0 && calls.use_count() == 2);
    }
    for (int i = 0; i < 6000 && calls.use_count() > 1; i++)
        std::this_thread::sleep_for(10ms);
    CHECK_EQ(calls.use_count(), 1);
}

static void options_that_end_before_the_provider_are_read() {
    floodweir_rules_options options{offsetof(floodweir_rules_options, credentials), nullptr,
                                    reinterpret_cast<floodweir_credentials_provider *>(1), 0};
    std::string_view yaml = "floodweir: {rules: {all: {limit: 1/s}}}";
    floodweir_rules *rules;
    OK(floodweir_rules_from_yaml(yaml.data(), yaml.size(), &options, &rules));
    floodweir_rules_free(rules);
}

int main() {
    RUN(a_fleet_logs_in_with_what_the_provider_gives);
    RUN(an_exception_or_a_wrong_name_is_the_cause_of_an_outage);
    RUN(rules_keep_the_callback_until_they_are_freed);
    RUN(options_that_end_before_the_provider_are_read);
}

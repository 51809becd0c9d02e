/* A DTLS client on wolfSSL (-DWITH_WOLFSSL) or else Mbed TLS, with the library's defaults.
 * Usage: dtls_host PORT CA_FILE < PACKET. Sends the packet and prints the answer. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(condition) \
    if (!(condition)) { \
        fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
        exit(1); \
    }

#ifdef WITH_WOLFSSL
#include <wolfssl/options.h>
#include <wolfssl/ssl.h>

static int exchange(int socket, const char *ca, unsigned char *packet, int length, int room) {
    wolfSSL_Init();
    WOLFSSL_CTX *context = wolfSSL_CTX_new(wolfDTLSv1_2_client_method());
    CHECK(wolfSSL_CTX_load_verify_locations(context, ca, NULL) == WOLFSSL_SUCCESS);
    WOLFSSL *ssl = wolfSSL_new(context);
    wolfSSL_check_domain_name(ssl, "localhost");
    wolfSSL_set_fd(ssl, socket);
    int result = wolfSSL_connect(ssl);
    fprintf(stderr, "handshake: %d\n", wolfSSL_get_error(ssl, result));
    CHECK(result == WOLFSSL_SUCCESS);
    CHECK(wolfSSL_write(ssl, packet, length) == length);
    return wolfSSL_read(ssl, packet, room);
}
#else
#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <mbedtls/timing.h>

static int exchange(int socket, const char *ca, unsigned char *packet, int length, int room) {
    mbedtls_entropy_context entropy;
    mbedtls_ctr_drbg_context random;
    mbedtls_entropy_init(&entropy);
    mbedtls_ctr_drbg_init(&random);
    CHECK(!mbedtls_ctr_drbg_seed(&random, mbedtls_entropy_func, &entropy, NULL, 0));

    mbedtls_x509_crt roots;
    mbedtls_x509_crt_init(&roots);
    CHECK(!mbedtls_x509_crt_parse_file(&roots, ca));

    mbedtls_ssl_config config;
    mbedtls_ssl_config_init(&config);
    CHECK(!mbedtls_ssl_config_defaults(&config, MBEDTLS_SSL_IS_CLIENT,
                                       MBEDTLS_SSL_TRANSPORT_DATAGRAM, MBEDTLS_SSL_PRESET_DEFAULT));
    mbedtls_ssl_conf_ca_chain(&config, &roots, NULL);
    mbedtls_ssl_conf_rng(&config, mbedtls_ctr_drbg_random, &random);

    mbedtls_ssl_context ssl;
    mbedtls_net_context net = {socket};
    mbedtls_timing_delay_context timer;
    mbedtls_ssl_init(&ssl);
    CHECK(!mbedtls_ssl_setup(&ssl, &config));
    CHECK(!mbedtls_ssl_set_hostname(&ssl, "localhost"));
    mbedtls_ssl_set_bio(&ssl, &net, mbedtls_net_send, NULL, mbedtls_net_recv_timeout);
    mbedtls_ssl_set_timer_cb(&ssl, &timer, mbedtls_timing_set_delay, mbedtls_timing_get_delay);
    int result = mbedtls_ssl_handshake(&ssl);
    fprintf(stderr, "handshake: -0x%x\n", -result);
    CHECK(result == 0);
    CHECK(mbedtls_ssl_write(&ssl, packet, length) == length);
    return mbedtls_ssl_read(&ssl, packet, room);
}
#endif

int main(int count, char **arguments) {
    CHECK(count == 3);
    alarm(30);
    struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(atoi(arguments[1]))};
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(!connect(udp, (struct sockaddr *)&server, sizeof server));

    unsigned char packet[1200];
    int length = fread(packet, 1, sizeof packet, stdin);
    length = exchange(udp, arguments[2], packet, length, sizeof packet);
    CHECK(length > 0);
    fwrite(packet, 1, length, stdout);
}
